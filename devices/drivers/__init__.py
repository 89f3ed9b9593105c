"""Drivers of real instruments, one module each. Rig files name them through entry points."""
