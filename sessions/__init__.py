"""How people reach a rig."""
