"""A graph whose first stages run on this computer, and the rest on a server."""

from .cuts import Cost, choose_cut
from .graph import offload

__all__ = ["Cost", "choose_cut", "offload"]
