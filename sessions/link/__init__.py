"""Calls between a user's process and the rig's."""

from .channel import Channel
from .client import Client, Place
from .server import Server

__all__ = ["Channel", "Client", "Place", "Server"]
