"""Calls between a user's process and the rig's. The rig's end, which is heavy, is in `server`."""

from .channel import Channel
from .client import Client, Place

__all__ = ["Channel", "Client", "Place"]
