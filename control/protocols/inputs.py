"""The files that this process's protocol has read, which must not change before a resume."""

import base64
import hashlib
from collections.abc import Mapping
from os import PathLike
from pathlib import Path

from ...devices import StrettoError

KEPT = 2 << 20
"""Bytes of a file up to which the run keeps its content, and not only its digest."""

unnoted: dict[str, dict[str, str | None]] = {}
"""By path, the data of the "input" events that go out with the protocol's next call."""


def depends_on(path: str | PathLike[str], content: bytes | None = None) -> None:
    """Keeps a file in the run, and has a resume refused if it has changed."""
    file = Path(path).absolute()
    content = _read(file) if content is None else content
    unnoted[str(file)] = {
        "path": str(file),
        "sha256": hashlib.sha256(content).hexdigest(),
        "base64": base64.b64encode(content).decode() if len(content) <= KEPT else None,
    }


def refuse_changed_files(digests: Mapping[str, str]) -> None:
    for path, digest in digests.items():
        if hashlib.sha256(_read(Path(path))).hexdigest() != digest:
            raise StrettoError(f"cannot resume: {path} has changed since the run read it")


def _read(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise StrettoError(f"{file}, which the protocol needs: {error.strerror}") from None
