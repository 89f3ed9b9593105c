"""Frames for clients, devices on other computers, and graphs that a server helps with."""
