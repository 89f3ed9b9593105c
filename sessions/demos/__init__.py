"""The bundled protocol and the simulated rig."""
