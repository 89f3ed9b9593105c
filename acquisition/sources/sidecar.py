"""The text beside a raw file that gives its shape and type: .inf, or Picasso's .yaml."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .faults import Refusal, reading
from .units import micrometres

RAW_SUFFIXES = {".raw", ".dax", ".bin", ".dat"}
_MAX_BYTES, _DEEPEST = 2**18, 100
_ORDERS = {"<": "<", ">": ">", "little": "<", "big": ">"}


class Sidecar(NamedTuple):
    shape: tuple[int, int] | None = None
    dtype: np.dtype[Any] | None = None
    byte_order: str = "<"
    frames: int = 0
    pixel_size: tuple[float, float] | None = None


def find_sidecar(raw: Path) -> Path | None:
    suffixes = (".inf", ".yaml", ".yml", ".INF", ".YAML", ".YML")
    paths = (raw.with_name(stem + suffix) for stem in (raw.stem, raw.name) for suffix in suffixes)
    return next((path for path in paths if path.is_file()), None)


def pixel_type(name: str, byte_order: str) -> np.dtype[Any]:
    """A NumPy type by name. One that states its own byte order, such as >u2, keeps it."""
    name = name.strip().lower()
    # NumPy's "int" and "float" have 64 bits, where most people who write them mean 32.
    known = r"[<>]?(u?int(8|16|32|64)|float(16|32|64)|[ui][1248]|f[248])"
    if not re.fullmatch(known, name):
        raise Refusal(
            f"cannot be read as {name!r}. Types are written like uint8, uint16, float32, "
            "or >uint16 for big-endian."
        )
    big = name[0] == ">" or (name[0] != "<" and byte_order == ">")
    return np.dtype(name.lstrip("<>")).newbyteorder(">" if big else "<")


def read_sidecar(path: Path) -> Sidecar:
    with reading(path):
        if path.stat().st_size > _MAX_BYTES:
            raise Refusal(f"is too large for a sidecar: the limit is {_MAX_BYTES:,} bytes.")
        return _read_inf(path) if path.suffix.lower() == ".inf" else _read_yaml(path)


class _Entries:
    """Looks keys up whatever their case and spacing, and refuses one that has two values."""

    def __init__(self, pairs: list[tuple[str, str]]) -> None:
        self._values: dict[str, set[str]] = {}
        for key, value in pairs:
            self._values.setdefault(self._plain(key), set()).add(value.strip().lower())

    @staticmethod
    def _plain(key: str) -> str:
        return re.sub(r"[\W_]", "", key).lower()

    def get(
        self, key: str, pattern: str, example: str, default: str | None = None
    ) -> re.Match[str]:
        values = self._values.get(self._plain(key)) or ({default} if default is not None else None)
        if not values:
            raise Refusal(f"does not state {key!r}. Add it, or give --shape and --dtype.")
        if len(values) > 1 or not (match := re.fullmatch(pattern, min(values), re.DOTALL)):
            found = " and ".join(repr(value[:40]) for value in sorted(values)[:3])
            raise Refusal(f"gives {key!r} as {found}. It needs one value, such as {example}.")
        return match

    def number(self, key: str, default: str | None = None) -> int:
        return int(self.get(key, r"(\d{1,18})(\.0)?", "256", default)[1])


def _read_inf(path: Path) -> Sidecar:
    lines = path.read_text("utf-8-sig", "replace").splitlines()
    parts = (line.partition("=") for line in lines if not line.lstrip().startswith(("#", ";")))
    entries = _Entries([(key, value.partition("#")[0]) for key, _, value in parts])
    size = entries.get("frame dimensions", r"(\d{1,18})\s*[x×]\s*(\d{1,18})", "256 x 256")
    example = "16 bit integers (binary, little endian)"
    kind = entries.get("data type", r"16\W*bit\b.*\b(little|big)\W*endian.*", example)
    order = _ORDERS[kind[1]]
    frames = entries.number("number of frames", "0")
    return Sidecar((int(size[2]), int(size[1])), pixel_type("uint16", order), order, frames)


def _read_yaml(path: Path) -> Sidecar:
    import yaml

    # Nodes stay text, are never expanded, and keep keys that come twice. Picasso appends a
    # document for each later step of its analysis; the first describes the movie.
    content = path.read_bytes().replace("\N{NO-BREAK SPACE}".encode(), b" ")
    loader, depth = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader, 0
    try:
        # Depth costs the parser quadratic time, and would overflow the C composer's stack.
        for event in yaml.parse(content, loader):  # pyright: ignore
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > _DEEPEST:
                raise Refusal(f"is nested too deeply: the limit is {_DEEPEST} levels.")
            if isinstance(event, yaml.DocumentEndEvent):
                break
        document: Any = next(yaml.compose_all(content, loader), None)  # pyright: ignore
    except yaml.YAMLError as error:
        raise Refusal(f"is not valid YAML: {' '.join(str(error).split())[:200]}") from None
    nodes: list[Any] = document.value if isinstance(document, yaml.MappingNode) else []
    entries = _Entries(
        [
            # A bare > opens an empty block of text, but whoever typed it meant big-endian.
            (key.value, value.value or (">" if value.style == ">" else ""))
            for key, value in nodes
            if isinstance(key.value, str) and isinstance(value.value, str)
        ]
    )
    shape = entries.number("Height"), entries.number("Width")
    order = _ORDERS[entries.get("Byte Order", r"(<|>|little|big)(\W*endian)?", "'<'")[1]]
    stored = pixel_type(entries.get("Data Type", ".+", "uint16")[0], order)
    pixel_size = None
    # Only from Picasso is the unit known.
    if "picasso" in entries.get("Generated by", ".*", "Picasso", "")[0]:
        side = micrometres(entries.get("Camera.Pixelsize", ".*", "160", "")[0], "nm")
        pixel_size = side, side
    return Sidecar(shape, stored, order, entries.number("Frames", "0"), pixel_size)
