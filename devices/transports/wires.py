"""Ports as trio streams. All that is particular to an operating system or to VISA is here."""

# pyright: reportUnknownMemberType=false

import errno
import hashlib
import os
import socket
import struct
import sys
import threading
import weakref
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Generator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import serial
import trio

from ..core.errors import DeviceError, InUseError

Handshake = Literal["none", "xonxoff", "rtscts"]


@dataclass(frozen=True)
class Link:
    """The settings of a port, on which all that share it must agree."""

    baud: int
    bits: str
    handshake: Handshake
    timeout: float


class Wire(trio.abc.Stream):
    """A stream that raises OSError once its cable is out, and can be read without waiting."""

    @abstractmethod
    def receive_nowait(self) -> bytes:
        """What has arrived, if anything."""

    @abstractmethod
    async def _readable(self) -> None: ...

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        while True:
            await self._readable()
            if data := self.receive_nowait():
                return data

    async def wait_send_all_might_not_block(self) -> None:
        await trio.lowlevel.checkpoint()


stand_ins: dict[str, Callable[[], Wire]] = {}
"""Ports that exist only in this process, by name. Fake instruments put themselves here."""


def canonical(port: str) -> str:
    """The one name of a port that has several."""
    if "://" in port or "::" in port:
        return port
    return port.upper().removeprefix("\\\\.\\") if os.name == "nt" else os.path.realpath(port)


async def open_wire(port: str, link: Link) -> Wire:
    """Opens a path, a pyserial URL or a VISA resource, for this process alone."""
    if port in stand_ins:
        return stand_ins[port]()
    opener = _open_visa if "::" in port and "://" not in port else _open_serial
    token = trio.lowlevel.current_trio_token()

    def open_it() -> Wire:
        with ExitStack() as held:
            if "://" in port or "::" in port:
                _claim(port, held)
            return opener(port, link, held, token)

    # VISA can take minutes. A port's reader thread would keep an abandoned one open for ever.
    return await trio.to_thread.run_sync(open_it, abandon_on_cancel=opener is _open_visa)


def _open_serial(port: str, link: Link, held: ExitStack, token: trio.lowlevel.TrioToken) -> Wire:
    # A pty has no bits to frame, and Linux refuses to be asked twice for a parity on one.
    size, parity, stop = "8N1" if canonical(port).startswith("/dev/pts/") else link.bits.upper()
    try:
        opened: Any = serial.serial_for_url(
            port,
            baudrate=link.baud,
            bytesize=int(size),
            parity=parity,
            stopbits=int(stop),
            xonxoff=link.handshake == "xonxoff",
            rtscts=link.handshake == "rtscts",
            timeout=0.05,
            exclusive=True,
        )
    except Exception as error:  # pyserial lets termios's errors through, which are of no class
        raise _unopened(port, error) from None
    held.callback(opened.close)
    if os.name == "posix" and type(opened) is serial.Serial:
        return _Descriptor(opened, held.pop_all())
    if bridge := getattr(opened, "_socket", None):
        bridge.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or a stop may wait 40 ms
        _private.add(bridge)
    return _Threaded(opened, held.pop_all(), token)


class _Descriptor(Wire):
    def __init__(self, opened: Any, held: ExitStack) -> None:
        self._fd: int = opened.fileno()
        self._held = held
        _private.add(opened)

    def receive_nowait(self) -> bytes:
        try:
            return os.read(self._fd, 4096)
        except BlockingIOError:
            return b""

    async def _readable(self) -> None:
        await trio.lowlevel.wait_readable(self._fd)

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        await self._readable()
        if data := self.receive_nowait():
            return data
        raise OSError("it was unplugged, or another program is reading it")

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        while data:
            try:
                data = data[os.write(self._fd, data) :]
            except BlockingIOError:
                await trio.lowlevel.wait_writable(self._fd)

    async def aclose(self) -> None:
        trio.lowlevel.notify_closing(self._fd)
        await _release(self._held)


class _Threaded(Wire):
    """For Windows, and for URLs, whose handlers may have no descriptor or speak a protocol."""

    def __init__(self, opened: Any, held: ExitStack, token: trio.lowlevel.TrioToken) -> None:
        self._port, self._held, self._token = opened, held, token
        self._chunks = deque[bytes]()
        self._arrived = trio.Event()
        self._broken = ""
        reader = threading.Thread(target=self._read, daemon=True, name=f"read {opened.port}")
        reader.start()
        held.callback(reader.join, 1)

    def _read(self) -> None:
        with suppress(trio.RunFinishedError):
            while not self._broken:
                try:
                    if not (data := self._port.read(self._port.in_waiting or 1)):
                        continue
                    self._chunks.append(data)
                except Exception as error:
                    self._broken = str(error) or repr(error)
                self._token.run_sync_soon(lambda: self._arrived.set())

    def receive_nowait(self) -> bytes:
        if self._broken and not self._chunks:
            raise OSError(self._broken)
        return b"".join(self._chunks.popleft() for _ in range(len(self._chunks)))

    async def _readable(self) -> None:
        self._arrived = trio.Event()
        if self._chunks or self._broken:
            self._arrived.set()
        await self._arrived.wait()

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        await trio.to_thread.run_sync(self._port.write, data, abandon_on_cancel=True)

    async def aclose(self) -> None:
        self._broken = "closed"
        await _release(self._held)


def _open_visa(port: str, link: Link, held: ExitStack, _: trio.lowlevel.TrioToken) -> Wire:
    try:
        import pyvisa
    except ImportError:
        raise DeviceError(f"{port} needs pyvisa: install Stretto with the extra `visa`") from None
    try:
        resource: Any = pyvisa.ResourceManager().open_resource(port)
        held.callback(resource.close)
        resource.timeout, resource.read_termination = 1000 * link.timeout, "\n"
    except Exception as error:  # each of pyvisa's backends has errors of its own
        raise DeviceError(
            f"cannot open {port}: {error}. Check the cable and the USB permissions; "
            "`pyvisa-info` shows what VISA lacks"
        ) from None
    return _Visa(resource, held.pop_all())


class _Visa(Wire):
    """A USB instrument speaks only when it is asked to, so nothing reads ahead."""

    def __init__(self, resource: Any, held: ExitStack) -> None:
        self._resource, self._held = resource, held
        self._data = b""

    def receive_nowait(self) -> bytes:
        data, self._data = self._data, b""
        return data

    async def _readable(self) -> None:
        with self._errors():
            self._data += await trio.to_thread.run_sync(self._resource.read_raw)

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        with self._errors():
            await trio.to_thread.run_sync(self._resource.write_raw, bytes(data))

    @contextmanager
    def _errors(self) -> Generator[None]:
        from pyvisa.constants import StatusCode

        try:
            yield
        except Exception as error:
            if (
                getattr(error, "error_code", None) != StatusCode.error_timeout
            ):  # the line's to judge
                raise OSError(str(error)) from None

    async def aclose(self) -> None:
        await _release(self._held)


async def _release(held: ExitStack) -> None:
    """In a thread, because closing a port waits for its output. A dead port may fail to close."""
    with trio.move_on_after(1, shield=True), suppress(Exception):
        await trio.to_thread.run_sync(held.close, abandon_on_cancel=True)


def _claim(port: str, held: ExitStack) -> None:
    """Locks a port that is no file, by a socket name that goes when its process does."""
    if sys.platform != "linux":
        return
    name = b"\0stretto-port-" + hashlib.sha256(port.encode()).hexdigest().encode()
    claim = held.enter_context(socket.socket(socket.AF_UNIX))
    try:
        claim.bind(name)
    except OSError:
        claim.setblocking(False)
        claim.connect_ex(name)
        holder = struct.unpack("3i", claim.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        raise _in_use(port, holder[0]) from None
    claim.listen()
    _private.add(claim)


def _unopened(port: str, error: Exception) -> DeviceError:
    code = getattr(error, "errno", None)
    if code in (errno.EAGAIN, errno.EBUSY) or (os.name == "nt" and "PermissionError" in str(error)):
        return _in_use(port, _locker(port))
    remedy = "check the cable and the port's name; `stretto doctor` checks the rig"
    if code == errno.EACCES:
        remedy = "join the group that owns it (often `dialout`), and log in again"
    return DeviceError(f"cannot open {port}: {os.strerror(code) if code else error}; {remedy}")


def _locker(path: str) -> int:
    with suppress(OSError):
        file = Path(path).stat()
        inode = f"{os.major(file.st_dev):02x}:{os.minor(file.st_dev):02x}:{file.st_ino}"
        for lock in map(str.split, Path("/proc/locks").read_text().splitlines()):
            if inode in lock:
                return int(lock[lock.index(inode) - 1])
    return 0


def _in_use(port: str, pid: int) -> DeviceError:
    holder = "another program"
    with suppress(OSError):
        words = Path(f"/proc/{pid}/cmdline").read_text(errors="replace").replace("\0", " ")
        holder = f"process {pid} ({' '.join(words.split()):.200})"
    return InUseError(f"{port} is in use by {holder}; wait for that to end, or end it")


_private: "weakref.WeakSet[Any]" = weakref.WeakSet()


def _disown() -> None:
    # Descriptors close on exec, but a bare fork would keep the port locked against the guardian.
    for holder in _private:
        with suppress(OSError), Path(os.devnull).open() as nothing:
            os.dup2(nothing.fileno(), holder.fileno(), inheritable=False)


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_disown)
