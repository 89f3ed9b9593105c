"""One connection for all of a rig's devices on one server, since they must share one lease."""

from pathlib import Path
from typing import Any

import trio

from ....devices import LinkError, StrettoError
from ...remote import Address

_open = trio.lowlevel.RunVar[dict[object, "Connection"]]("connections")


class Connection:
    """It lasts from the first device's `connect` to the last one's `close`, in its own task."""

    rig: Any

    def __init__(self, address: Address, keys: Path | None) -> None:
        self._name, self._users = (address.place, keys), 0
        self._error: Exception | None = None
        self._settled, self._over, self._scope = trio.Event(), trio.Event(), trio.CancelScope()
        trio.lowlevel.spawn_system_task(self._hold, str(address), keys)

    @classmethod
    def join(cls, address: Address, keys: Path | None) -> "Connection":
        _open.set(known := _open.get({}))
        if not (connection := known.get((address.place, keys))):
            connection = known[address.place, keys] = cls(address, keys)
        connection._users += 1
        return connection

    async def ready(self) -> None:
        await self._settled.wait()
        if isinstance(error := self._error, StrettoError):
            raise type(error)(*error.args)
        if error:
            raise LinkError(f"connecting raised {error!r}")

    async def leave(self) -> None:
        self._users -= 1
        if not self._users:
            del _open.get()[self._name]
            self._scope.cancel()
            await self._over.wait()

    async def _hold(self, address: str, keys: Path | None) -> None:
        try:
            from ...remote import connect

            with self._scope:
                async with connect(address, keys=keys, on_warning=lambda _: None) as self.rig:
                    self._settled.set()
                    await trio.sleep_forever()
        except Exception as error:
            self._error = error
        finally:
            self._settled.set()
            self._over.set()
