"""The bundled protocols and their simulated rigs."""
