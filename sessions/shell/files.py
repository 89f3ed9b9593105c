"""Writes what the user saves from the shell, never over something that is there."""

from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ...devices import StrettoError


@contextmanager
def new_file(file: str | Path) -> Generator[BinaryIO]:
    try:
        with Path(file).expanduser().open("xb") as opened:
            yield opened
    except FileExistsError:
        raise StrettoError(f"{file} exists already; choose another name") from None
    except OSError as error:
        raise StrettoError(f"{file}: cannot be written: {error.strerror}") from None
    print(f"Saved {file}")
