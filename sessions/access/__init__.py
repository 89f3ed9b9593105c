"""Who may do what on a rig: roles, the lease, and the questions that go to its holder."""

from .device import Access
from .party import Party, Role

__all__ = ["Access", "Party", "Role"]
