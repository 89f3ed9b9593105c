"""Readers in other processes. Pixels are shared; requests, notices and releases are sent."""

import contextlib
import math
import queue
import threading
import time
from collections import deque
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from ...devices import StrettoError
from . import system
from .ledger import Inbox, Ledger
from .reader import Delivery, Reader

_SHARE = 1 / 16  # so that a visitor leaves the recorder and the detector their full quotas
_MAX_REQUEST_BYTES = 1 << 20
_PATIENCE_S = 5.0


class _Hello(msgspec.Struct):
    name: str
    latest: bool
    quota: int | None
    or_less: bool


class _Welcome(msgspec.Struct):
    shape: tuple[int, int, int]
    dtype: str
    quota: int


class _Fetch(msgspec.Struct, tag=True, array_like=True):
    timeout: float | None


class _GiveBack(msgspec.Struct, tag=True, array_like=True):
    slots: Sequence[int]


class _Stop(msgspec.Struct, tag=True, array_like=True):
    pass


def _python_number(number: np.generic) -> Any:
    return number.item()


def _send(connection: Connection, message: object) -> None:
    connection.send_bytes(msgspec.msgpack.encode(message, enc_hook=_python_number))


_requests = msgspec.msgpack.Decoder[_Fetch | _GiveBack | _Stop](_Fetch | _GiveBack | _Stop)
_deliveries = msgspec.msgpack.Decoder(Delivery)


class Server:
    """Admits readers from this user's other processes."""

    def __init__(self, ledger: Ledger, segment: system.Segment, memory: NDArray[Any]) -> None:
        self._ledger, self._segment, self._memory = ledger, segment, memory
        self._listener, self.address = system.listen()
        self._visits: set[_Visit] = set()
        self._closing = False
        self._door = threading.Thread(target=self._accept, name="ring door", daemon=True)
        self._door.start()

    def close(self) -> None:
        """Tells each reader what is left for it, so that this process may end before they do."""
        self._closing = True
        with contextlib.suppress(OSError):
            system.connect(self.address).close()  # nothing else wakes accept() on every system
        self._door.join(_PATIENCE_S)
        for visit in list(self._visits):
            visit.flush()

    def _accept(self) -> None:
        with self._listener:
            while not self._closing:
                threading.Thread(
                    target=self._serve, args=[self._listener.accept()], name="ring", daemon=True
                ).start()

    def _serve(self, connection: Connection) -> None:
        with connection, contextlib.suppress(EOFError, OSError, msgspec.DecodeError):
            if not (system.is_same_user(connection) and connection.poll(_PATIENCE_S)):
                return
            hello = msgspec.msgpack.decode(connection.recv_bytes(_MAX_REQUEST_BYTES), type=_Hello)
            try:
                inbox = self._ledger.admit(
                    hello.name, hello.latest, hello.quota, _SHARE, or_less=hello.or_less
                )
            except StrettoError as refusal:
                return _send(connection, str(refusal))
            self._visits.add(visit := _Visit(connection, inbox))
            try:
                _send(connection, _Welcome(self._memory.shape, self._memory.dtype.str, inbox.quota))
                self._segment.send(connection)
                visit.listen()
            finally:
                self._visits.discard(visit)
                visit.end()


class _Visit:
    """Stands in for one remote reader, with a thread each way so that releases never wait."""

    def __init__(self, connection: Connection, inbox: Inbox) -> None:
        self._connection, self._inbox = connection, inbox
        self._lent: set[int] = set()
        self._timeouts = queue.SimpleQueue[float | None]()
        self._sender = threading.Thread(target=self._deliver, name="ring sender", daemon=True)
        self._told_all = threading.Event()

    def listen(self) -> None:
        self._sender.start()
        while True:
            match _requests.decode(self._connection.recv_bytes(_MAX_REQUEST_BYTES)):
                case _Fetch(timeout):
                    self._timeouts.put(timeout)
                case _GiveBack(slots):
                    held = self._lent.intersection(slots)
                    self._lent.difference_update(held)
                    self._inbox.give_back(list(held))
                case _Stop():
                    self._inbox.stop()

    def flush(self) -> None:
        self._stop()
        self._told_all.wait(1)

    def end(self) -> None:
        """Takes back all that the reader held: its process has died or has let go."""
        self._stop()
        if self._sender.is_alive():
            self._sender.join()
        self._inbox.give_back([*self._lent, *self._inbox.fetch(0).slots])

    def _stop(self) -> None:
        self._inbox.stop()
        self._timeouts.put(0)

    def _deliver(self) -> None:
        # Each delivery takes the GIL from the camera, so at high rates frames are left to gather.
        pause = min(self._inbox.quota * 2e-6, 500e-6)
        with contextlib.suppress(OSError):
            while True:
                delivery = self._inbox.fetch(self._timeouts.get())
                self._lent.update(delivery.slots)
                _send(self._connection, delivery)
                if delivery.final:
                    break
                if pause > 50e-6:  # shorter than any sleep
                    time.sleep(pause)
        self._told_all.set()


class _RemoteSupply:
    """The reader's end. Its connection closes when the reader and all its views are gone."""

    def __init__(self, connection: Connection, name: str, quota: int) -> None:
        self.name, self.quota = name, quota
        self._connection = connection
        self._asked = False
        self._stopped = False
        self._untold, self._telling = deque[object](), threading.Lock()

    def fetch(self, timeout: float | None) -> Delivery:
        if not self._asked:
            self._tell(_Fetch(timeout))
            self._asked = True
        try:
            # The ring keeps the timeout, or a late answer would bring a stale "latest" frame.
            if timeout is not None and not self._connection.poll(min(timeout, 86400) + 1):
                return Delivery([], [], [], final=False)
            if self._stopped and not self._connection.poll(_PATIENCE_S):
                raise TimeoutError
            delivery = _deliveries.decode(self._connection.recv_bytes())
        except (EOFError, OSError):
            raise StrettoError(
                f"Reader {self.name!r} has lost its ring: the camera's process died or hangs."
            ) from None
        self._asked = False
        if timeout is None and not (delivery.slots or delivery.final):  # an earlier take's timeout
            later = self.fetch(None)
            later.gaps[:0] = delivery.gaps
            return later
        return delivery

    def give_back(self, slots: Sequence[int]) -> None:
        self._tell(_GiveBack(slots))

    def stop(self) -> None:
        self._stopped = True
        self._tell(_Stop())

    def _tell(self, request: object) -> None:
        """A view's finalizer may come here from any thread, even amid a send, so none waits."""
        self._untold.append(request)
        while self._untold and self._telling.acquire(blocking=False):
            try:
                # The last delivery outlives the ring.
                with contextlib.suppress(OSError, IndexError):
                    _send(self._connection, self._untold.popleft())
            finally:
                self._telling.release()


def attach(
    address: str,
    name: str,
    *,
    latest: bool = False,
    quota: int | None = None,
    or_less: bool = False,
) -> Reader:
    """Opens a reader on the ring whose `address` this is. See `Ring.reader`."""
    try:
        connection = system.connect(address)
        _send(connection, _Hello(name, latest, quota, or_less))
        if not connection.poll(_PATIENCE_S):
            raise TimeoutError("no answer")
        welcome: _Welcome | str = msgspec.msgpack.decode(
            connection.recv_bytes(), type=_Welcome | str
        )
        if isinstance(welcome, str):
            raise StrettoError(welcome)
        size = math.prod(welcome.shape) * np.dtype(welcome.dtype).itemsize
        buffer = system.receive_segment(connection, size)
    except (EOFError, OSError, ValueError) as error:
        raise StrettoError(
            f"Reader {name!r} cannot attach to a ring at {address!r} ({str(error) or 'refused'}). "
            "The ring must be open, on this computer, and belong to the same user."
        ) from None
    memory: NDArray[Any] = np.ndarray(welcome.shape, welcome.dtype, buffer)
    memory.flags.writeable = False
    return Reader(memory, _RemoteSupply(connection, name, welcome.quota))
