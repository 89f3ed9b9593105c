"""`connect`: a served rig, inside the caller's own trio loop."""

import os
import sys
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import asynccontextmanager

import trio

from ...control.protocols import Awaits
from ...devices import UnsafeError, ungrouped
from ..link import connected
from ..proxy import Rig
from .keyring import Address, Keyring
from .line import Line
from .messages import VERSION, Hello


def _print(warning: str) -> None:
    print(f"Warning: {warning}", file=sys.stderr)


@asynccontextmanager
async def connect(
    address: str = "localhost",
    *,
    needs: Iterable[str] = (),
    keys: str | os.PathLike[str] | None = None,
    on_warning: Callable[[str], object] = _print,
) -> AsyncGenerator[Rig]:
    """The rig that `stretto serve` runs at `[KEY@]HOST[:PORT]`.

    However the block ends, what it has started is undone, and nothing else. It is refused unless
    the server has all the devices, graphs and interlocks that it `needs`. While the connection is
    lost, calls raise LinkError; it comes back by itself.
    """
    server, names = Address.parse(address), [needs] if isinstance(needs, str) else list(needs)
    line = Line(server, Keyring(keys), Hello(VERSION, server.place, names))

    @trio.lowlevel.enable_ki_protection
    async def keep_up() -> None:
        with trio.CancelScope(shield=True):
            await line.run()

    with ungrouped():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(keep_up)
            try:
                async with connected(line, on_warning=on_warning) as client:
                    with (awaits := Awaits(lambda _: None)).watching():
                        yield Rig(client.descriptions, client, awaits)
            finally:
                with trio.CancelScope(shield=True):
                    await line.part()
    if line.farewell and line.farewell.unsafe:
        raise UnsafeError(line.farewell.unsafe)
