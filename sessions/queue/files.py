"""The files that a queued protocol needs: where they may lie, and whether they have changed."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

import trio

READERS = trio.CapacityLimiter(2)
"""Threads that read for clients. Trio's own are for drivers and the journal, who must not wait."""


def lies_within(path: str | Path, folders: Iterable[Path]) -> bool:
    """Links are followed."""
    return any(map(Path(os.path.realpath(path)).is_relative_to, folders))


def digest(path: str) -> str:
    """Changes with a file's content, and with where a link leads."""
    real = Path(os.path.realpath(path))
    try:
        if not real.is_file():
            return f"{real} {real.exists()}"
        with real.open("rb") as file:
            return f"{real} {hashlib.file_digest(file, 'sha256').hexdigest()}"
    except OSError as error:
        return f"{real} {error.strerror}"


def changed(digests: Mapping[str, str]) -> list[str]:
    return [Path(path).name for path, before in digests.items() if digest(path) != before]
