"""Kinds of instrument: their parameters, their states, and their safe states."""
