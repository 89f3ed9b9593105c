"""The client's end of fetching a run."""

import hashlib
import os
from collections.abc import AsyncIterator, Callable
from pathlib import Path, PureWindowsPath
from typing import Any, BinaryIO

import trio

from ...devices import StrettoError


async def fetch(
    rig: Any,
    run: str,
    out: str | os.PathLike[str] | None = None,
    progress: Callable[[int, int], object] = lambda done, total: None,
) -> Path:
    """Copies a finished run from a server into the new folder `out`, by default of its own name.

    The folder appears only once all of it is on the disk and has been checked. `progress` is told
    the bytes so far, and in all.
    """
    from ...acquisition.exports.creating import creating  # these load NumPy
    from ...acquisition.runs.journal import JOURNAL

    out = Path(Path(run).name if out is None else out)
    async with rig.runs.read(run) as stream:
        items = aiter(stream)
        sizes: dict[str, int] = await _next(items, dict)
        if odd := [name for name in sizes if not _stays_inside(name)]:
            raise StrettoError(f"The server names a file outside the run: {odd[0]!r:.100}.")
        done, total = 0, sum(sizes.values())
        with creating(out, total) as draft:
            for name, size in sizes.items():
                # What a killed fetch leaves behind must not open as a run.
                path = draft.with_name(f"{draft.name}.part") if name == JOURNAL else draft / name
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                with path.open("xb") as file:
                    digest = hashlib.sha256()
                    while file.tell() < size:
                        data = await _next(items, bytes)
                        await trio.to_thread.run_sync(_write, file, data, digest)
                        progress(done := done + len(data), total)
                    if file.tell() != size or await _next(items, str) != digest.hexdigest():
                        raise StrettoError(f"{run}/{name} has arrived damaged. Fetch it again.")
                    await trio.to_thread.run_sync(os.fsync, file)
            await _next(items, type(None))  # the server has looked at the run once more
            draft.with_name(f"{draft.name}.part").rename(draft / JOURNAL)
    return out


async def _next(items: AsyncIterator[Any], kind: type) -> Any:
    if not isinstance(item := await anext(items, None), kind):
        raise StrettoError("The server has not sent the run as it had announced it.")
    return item


def _stays_inside(name: str) -> bool:
    path = PureWindowsPath(name)  # which takes either slash
    return bool(path.parts) and not path.anchor and ".." not in path.parts


def _write(file: BinaryIO, data: bytes, digest: Any) -> None:
    file.write(data)
    file.flush()
    digest.update(data)
