"""The pages of one TIFF file: where they lie, which are whole, and their pixels.

tifffile decodes them, but parses only the first page of each kind: it takes 100 µs a page, and
its series neither survive a cut nor join pages that were written one by one.
"""

import math
import os
import struct
from array import array
from bisect import bisect_right
from collections.abc import Callable, Sequence
from io import FileIO
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from ..faults import Refusal
from ..stack import Stack, check_size, read_into

Tags = dict[int, tuple[int, int, bytes]]
"""A directory: each tag's type, count, and its value or the value's offset."""

DESCRIPTION, MICROMANAGER = 270, 51123
_SUBFILE, _WIDTH, _STRIPS, _STRIP_BYTES, _TILES, _TILE_BYTES = 254, 256, 273, 279, 324, 325
_JPEG_TABLES = 347
_CODING_TAGS = (256, 257, 258, 259, 262, 266, 277, 278, 284, 317, 322, 323, 339, _JPEG_TABLES)
_TYPES = {3: "H", 4: "I", 5: "II", 16: "Q"}
_SIZES = {3: 2, 4: 4, 5: 8, 16: 8}


class Torn(Refusal):
    """Something lies past the end of the file."""


class Coding:
    """How pages of one kind are stored."""

    def __init__(self, path: Path, offset: int, tables: bytes | None) -> None:
        with tifffile.TiffFile(path) as file:
            file.filehandle.seek(offset)
            page = tifffile.TiffPage(file, index=0)
            planar, depth, rows, columns, mixed = page.shaped
            check_size(rows, columns)
            if page.is_tiled:
                check_size(page.tilelength, page.tilewidth)
            if page.dtype is None or depth > 1 or planar * mixed > 64:
                raise Refusal(
                    f"has pages of a kind that cannot be read: {page.shape} {page.dtype}."
                )
            self.decode: Callable[..., Any] = page.decode
            self.stored = page.dtype.newbyteorder(file.byteorder)
        self.tables = tables
        self.shape = rows, columns
        self.samples = planar * mixed
        self.mixed = mixed
        self.segments = math.prod(page.chunked)
        self.bits = page.bitspersample
        self.size = rows * columns * self.samples * self.stored.itemsize
        self.plain = (
            page.compression == page.predictor == page.fillorder == 1
            and self.bits == 8 * self.stored.itemsize
            and not (page.is_tiled or page.is_subsampled)
        )
        """Whether the file holds the pixels as memory would, but for their byte order."""
        self.kind = f"{columns}×{rows} {page.dtype}" + (f" × {self.samples}" * (self.samples > 1))


class Pages:
    """One file. It is open only while it is being read, so that sets of any size work."""

    def __init__(self, path: Path, codings: dict[Any, Coding]) -> None:
        self.path = path
        self._codings = codings
        with FileIO(path) as file:
            self.size = os.fstat(file.fileno()).st_size
            head = self._read(file, 0, 8)
            if head[:4] not in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"):
                raise Refusal(f"is not a TIFF file, despite its name: it starts with {head!r}.")
            self._order = order = "<" if head[0] == ord("I") else ">"
            big = b"+" in head[:4]
            self._pointer = struct.Struct(order + ("Q" if big else "I"))
            self._count = struct.Struct(order + ("Q" if big else "H"))
            self._entry = struct.Struct(order + ("HHQ8s" if big else "HHI4s"))
            (self._start,) = self._pointer.unpack(self._read(file, 8, 8) if big else head[4:])
            if not self._start:
                raise Refusal("has no frames.")
            self.tags, following = self._directory(file, self._start)
        self.single = not following
        self.offsets = array("q")
        """Each page's directory, or, negated, the pixels of a page that has none."""
        self.kinds: list[tuple[int, Coding]] = []
        """The pages at which the size or type changes."""
        self.cut = self.damaged = False

    def _read(self, file: FileIO, offset: int, count: int) -> bytes:
        if offset + count > self.size:
            raise Torn("is cut short before a whole frame can be found.")
        file.seek(offset)
        return file.read(count)

    def _directory(self, file: FileIO, offset: int) -> tuple[Tags, int]:
        (count,) = self._count.unpack(self._read(file, offset, self._count.size))
        length = min(count, 4096) * self._entry.size
        raw = self._read(file, offset + self._count.size, length + self._pointer.size)
        tags = {entry[0]: entry[1:] for entry in self._entry.iter_unpack(raw[:length])}
        if _WIDTH not in tags or not (_STRIPS in tags or _TILES in tags):
            raise Refusal("is damaged: a page does not say where its pixels are.")
        return tags, self._pointer.unpack_from(raw, length)[0]

    def _bytes(self, file: FileIO, tag: tuple[int, int, bytes]) -> bytes:
        kind, count, value = tag
        length = count * _SIZES.get(kind, 1)
        if length <= len(value):
            return value[:length]
        return self._read(file, self._pointer.unpack(value)[0], length)

    def _numbers(self, file: FileIO, tag: tuple[int, int, bytes]) -> tuple[int, ...]:
        raw, letters = self._bytes(file, tag), _TYPES.get(tag[0], "B")
        return struct.unpack(f"{self._order}{tag[1] * len(letters)}{letters[0]}", raw)

    def text(self, file: FileIO, tags: Tags, code: int) -> bytes:
        """A tag's text; empty where it is absent or was cut off."""
        try:
            return self._bytes(file, tags[code]).rstrip(b"\0") if code in tags else b""
        except Torn:
            return b""

    def description(self) -> bytes:
        with FileIO(self.path) as file:
            return self.text(file, self.tags, DESCRIPTION).strip()

    def numbers(self, file: FileIO, code: int) -> tuple[int, ...]:
        """A tag of the first page; empty where it is absent or was cut off."""
        try:
            return self._numbers(file, self.tags[code]) if code in self.tags else ()
        except Torn:
            return ()

    def _coding(self, file: FileIO, offset: int, tags: Tags) -> Coding:
        values = [self._bytes(file, tags[code]) if code in tags else None for code in _CODING_TAGS]
        if (key := (self._order, *values)) not in self._codings:
            self._segments(file, tags)  # tifffile would guess at those that were cut off.
            self._codings[key] = Coding(self.path, offset, values[-1])
        return self._codings[key]

    def _segments(self, file: FileIO, tags: Tags) -> tuple[tuple[int, ...], tuple[int, ...]]:
        where, sizes = (_TILES, _TILE_BYTES) if _TILES in tags else (_STRIPS, _STRIP_BYTES)
        return self._numbers(file, tags[where]), self._numbers(file, tags[sizes])

    def _end(self, file: FileIO, offset: int) -> float:
        """Where a page's pixels end."""
        try:
            starts, sizes = self._segments(file, self._directory(file, offset)[0])
        except Torn:
            return math.inf
        return max(map(sum, zip(starts, sizes, strict=True)))

    def walk(self, visit: Callable[[FileIO, Tags], None] | None = None) -> None:
        """Finds the pages, and shows each to `visit` before it joins `offsets`."""
        offset, landmark, seen = self._start, 0, None
        with FileIO(self.path) as file:
            steps = 0
            while offset:
                try:
                    tags, following = self._directory(file, offset)
                    if _SUBFILE not in tags or not self._numbers(file, tags[_SUBFILE])[0] & 1:
                        if (entries := [*map(tags.get, _CODING_TAGS)]) != seen:
                            seen, coding = entries, self._coding(file, offset, tags)
                            if not self.kinds or self.kinds[-1][1].kind != coding.kind:
                                self.kinds.append((len(self.offsets), coding))
                        if visit:
                            visit(file, tags)
                        self.offsets.append(offset)
                except Refusal as refusal:
                    if not self.offsets:
                        raise
                    self._judge_break(file, isinstance(refusal, Torn))
                    break
                # Brent's way to notice a loop needs no record of the pages passed.
                steps += 1
                if following == landmark != 0:
                    raise Refusal("is damaged: its pages lead round in a circle.")
                if steps & (steps - 1) == 0:
                    landmark = offset
                offset = following
            if not self.offsets:
                raise Refusal("holds only thumbnails.")
            while self.offsets and self._end(file, self.offsets[-1]) > self.size:
                self.offsets.pop()
                self.cut = True

    def _judge_break(self, file: FileIO, past_end: bool) -> None:
        """Tells a file that ends early from one whose chain of pages breaks in the middle."""
        rest = self.size - self._end(file, self.offsets[-1])
        goes_on = rest > 2 * self.kinds[-1][1].size + 2**20 or not past_end
        # Space that was reserved and never written, as after a crash, holds zeros.
        tail = int(min(max(rest, 0), 4096))
        self.damaged = goes_on and any(self._read(file, self.size - tail, tail))
        self.cut = not self.damaged

    def add_block(self, first: int, promised: int | None, *, trusted: bool = False) -> None:
        """Adds the pages that follow page `first` back to back and have no directory.

        ImageJ and tifffile put all directories but the first after the pixels, where a cut takes
        them. Past 4 GB ImageJ writes none.
        """
        found = len(self.offsets) - first
        coding = self.kinds[-1][1]
        if found < 1 or first < self.kinds[-1][0] or not coding.plain:
            return
        with FileIO(self.path) as file:
            tags, following = self._directory(file, self.offsets[first])
            start = self._segments(file, tags)[0][0]
            room, slack = divmod(following - start, coding.size)
            if promised is None:
                promised = room if slack < 2 and (self.cut or self.damaged) else 0
            fits = self.offsets[first] < start and (room >= promised or not following)
            if promised <= found or not (fits or trusted):
                return
            if found > 1 and self._end(file, self.offsets[-1]) != start + found * coding.size:
                return
        whole = min(promised, (self.size - start) // coding.size)
        self.offsets.extend(-(start + i * coding.size) for i in range(found, whole))
        self.cut, self.damaged = whole < promised, False

    def coding(self, page: int) -> Coding:
        return self.kinds[bisect_right(self.kinds, page, key=lambda kind: kind[0]) - 1][1]

    def stack(self, pages: Sequence[int], sample: int, coding: Coding) -> Stack:
        """The frames in `pages`, which must all be of one kind."""

        def read(start: int, out: NDArray[Any]) -> None:
            known: tuple[Any, Coding] = None, coding
            with FileIO(self.path) as file:
                for page, frame in zip(pages[start : start + len(out)], out, strict=True):
                    if (offset := self.offsets[page]) < 0:
                        self._read_plain(file, -offset, coding, sample, frame)
                        continue
                    tags, _ = self._directory(file, offset)
                    if (entries := [*map(tags.get, _CODING_TAGS)]) != known[0]:
                        known = entries, self._coding(file, offset, tags)
                    if known[1].kind != coding.kind:
                        raise Refusal(f"is {known[1].kind}, among frames of {coding.kind}.")
                    self._read_page(file, tags, known[1], sample, frame)

        return Stack(
            len(pages), coding.shape, coding.stored, read, not coding.plain, bits=coding.bits
        )

    def _read_plain(
        self, file: FileIO, start: int, coding: Coding, sample: int, frame: NDArray[Any]
    ) -> None:
        if coding.mixed == 1:
            read_into(file, start + sample * frame.nbytes, frame, coding.stored)
        else:
            pixels = np.frombuffer(self._read(file, start, coding.size), coding.stored)
            frame[...] = pixels.reshape(*frame.shape, -1)[..., sample]

    def _read_page(
        self, file: FileIO, tags: Tags, coding: Coding, sample: int, frame: NDArray[Any]
    ) -> None:
        starts, sizes = self._segments(file, tags)
        if len(starts) < coding.segments or not (all(starts) and all(sizes)):
            raise Refusal("is damaged: part of it was never written.")
        ends = [start + size for start, size in zip(starts, sizes, strict=True)]
        if max(ends) > self.size:
            raise Refusal("lies past the end of the file.")
        if coding.plain and list(starts[1:]) == ends[:-1] and sum(sizes) >= coding.size:
            self._read_plain(file, starts[0], coding, sample, frame)
            return
        plane, within = divmod(sample, coding.mixed)
        each = coding.segments * coding.mixed // coding.samples
        for index in range(plane * each, (plane + 1) * each):
            raw = self._read(file, starts[index], sizes[index])
            pixels, (_, _, y, x, _), _ = coding.decode(raw, index, jpegtables=coding.tables)
            part = frame[y : y + pixels.shape[1], x : x + pixels.shape[2]]
            part[...] = pixels[0, : part.shape[0], : part.shape[1], within]
