"""Calls between a user's process and the rig's. The rig's end, which is heavy, is in `server`."""

from .channel import Carrier, Channel
from .client import Client, connected
from .place import Place

__all__ = ["Carrier", "Channel", "Client", "Place", "connected"]
