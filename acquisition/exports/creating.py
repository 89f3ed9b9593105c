"""Results that appear whole or not at all, and never in the place of anything."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Generator
from pathlib import Path

from ...devices import StrettoError
from ..runs.tiff import RESERVE_BYTES


@contextlib.contextmanager
def creating(path: str | os.PathLike[str], size: int = 0) -> Generator[Path]:
    """Gives a free name for a file or folder, which becomes `path` if the block ends well."""
    target = Path(path).absolute()
    scratch = target.parent / f".{secrets.token_hex(4)}.export"
    try:
        _refuse_taken(target)
        if not target.parent.is_dir():
            raise StrettoError(f"Cannot write {path}: there is no folder {target.parent}.")
        disk = shutil.disk_usage(target.parent)
        # A run may be recording to the same disk.
        if size and size > disk.free - min(RESERVE_BYTES, disk.total // 10):
            raise StrettoError(
                f"Cannot write {path}: it needs {size / 1e6:,.0f} MB, which would fill the disk "
                f"({disk.free / 1e6:,.0f} MB are free)."
            )
        scratch.mkdir()
        yield (draft := scratch / target.name)
        for file in filter(Path.is_file, scratch.rglob("*")):
            with file.open("r+b") as stream:
                os.fsync(stream)
        _refuse_taken(target)
        if draft.is_file():  # a rename would replace a file that came just now, but no full folder
            target.touch(exist_ok=False)
        draft.replace(target)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise StrettoError(f"Cannot write {path}: {cause}.") from None
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _refuse_taken(path: Path) -> None:
    if os.path.lexists(path):
        raise StrettoError(f"{path} already exists, and is never overwritten. Give another name.")
