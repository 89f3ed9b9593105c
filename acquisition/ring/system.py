"""All of the ring that depends on the operating system: shared memory, and a private socket.

On Linux neither has a name in the file system, so a process that is killed leaves nothing behind.
"""

import mmap
import os
import secrets
import socket
import struct
import sys
import weakref
from multiprocessing import reduction
from multiprocessing.connection import Client, Connection, Listener
from typing import Any, cast

LINUX = sys.platform == "linux"


class Segment:
    """Page-aligned memory that other processes can be given."""

    def __init__(self, size: int) -> None:
        if LINUX:
            # Unlike /dev/shm, a memfd is not capped at a container's 64 MB.
            self._descriptor = os.memfd_create("stretto-ring")
            self._finalizer = weakref.finalize(self, os.close, self._descriptor)
            os.fchmod(self._descriptor, 0o600)
            # A limit on the size of files (ulimit -f) binds a memfd too, but not plain memory.
            self.shareable = _can_grow(self._descriptor, size)
            self.buffer = mmap.mmap(self._descriptor if self.shareable else -1, size)
        else:
            self.shareable = True
            shared, self.buffer = _named_memory(None, size)
            self._name: str = shared.name
            self._finalizer = weakref.finalize(self, shared.unlink)

    def send(self, connection: Connection) -> None:
        if LINUX:
            reduction.send_handle(connection, self._descriptor, 0)
        else:
            connection.send_bytes(self._name.encode())

    def close(self) -> None:
        """Lets the memory go once nothing maps it."""
        self._finalizer()


def _can_grow(descriptor: int, size: int) -> bool:
    try:
        os.ftruncate(descriptor, size)
    except OSError:
        return False
    return True


def receive_segment(connection: Connection) -> mmap.mmap:
    """Maps what `Segment.send` sent."""
    if not LINUX:
        return _named_memory(connection.recv_bytes().decode(), 0)[1]
    descriptor = reduction.recv_handle(connection)
    try:
        return mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)
    finally:
        os.close(descriptor)


def _named_memory(name: str | None, size: int) -> tuple[Any, mmap.mmap]:
    from multiprocessing import resource_tracker, shared_memory

    shared = cast(Any, shared_memory.SharedMemory(name, create=name is None, size=size))
    if name and os.name == "posix":
        # Or this process would unlink the owner's memory on exit (CPython issue 82300).
        resource_tracker.unregister(shared._name, "shared_memory")
    # SharedMemory unmaps when it is collected, even under live arrays, so take the map from it.
    buffer, shared._mmap = shared._mmap, None
    return shared, buffer


def listen() -> tuple[Listener, str]:
    """Opens a socket or pipe. Outside Linux, the permissions on its path keep other users out."""
    listener = Listener(f"\0stretto-{secrets.token_hex(16)}" if LINUX else None, backlog=16)
    address = os.fsdecode(cast(str | bytes, listener.address))
    return listener, address.replace("\0", "@")


def connect(address: str) -> Connection:
    return cast(Connection, Client("\0" + address[1:] if address.startswith("@") else address))


def is_same_user(connection: Connection) -> bool:
    """An abstract socket has no permissions, so the kernel is asked who is at the other end."""
    if not LINUX:
        return True
    with socket.socket(fileno=os.dup(connection.fileno())) as peer:
        credentials = peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
    return struct.unpack("iII", credentials)[1] == os.geteuid()
