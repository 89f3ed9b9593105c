"""Calls between a protocol's process and the rig's."""

from .channel import Channel
from .client import Client
from .server import Server

__all__ = ["Channel", "Client", "Server"]
