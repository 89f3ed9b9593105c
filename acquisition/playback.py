"""A camera that plays a recording, so that a protocol can be tried on it."""

import math
import threading
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import trio
from numpy.typing import NDArray

from ..devices import Camera, FrameInfo, Setting, Slots, StrettoError
from .runs import Replay, is_run
from .sources import Movie, open_movie

_SEAM = "the recording starts again"
_BACKLOG = 0.1
"""Seconds of frames that a starved thread makes up for. Past that, the film just runs late."""


class PlaybackCamera(Camera):
    """Plays every frame in order, then finishes or loops. Stopping it pauses the film.

    It has no exposure, because nothing can change how the frames were taken. They carry the
    recording's own times where it has them, so that rates do not depend on how fast it is played.
    """

    def __init__(
        self,
        path: Path,
        frame_rate: str | None = None,
        loop: bool = False,
        frames: tuple[int, int] | None = None,
        dataset: str | int | None = None,
        position: int | None = None,
        channel: int | None = None,
        plane: int | None = None,
        shape: tuple[int, int] | None = None,
        dtype: str | None = None,
        pixel_size: tuple[str, str] | None = None,
        black_level: float | None = None,
    ) -> None:
        super().__init__()
        self.frame_rate = Setting(unit="Hz", limits=(1e-4, 1e6))
        if frame_rate is not None:
            self.frame_rate.value = self.frame_rate.check(frame_rate)
        self._measure_pixels(pixel_size)
        self._path, self._loop, self._black_level = path, loop, black_level
        self._dataset = None if dataset is None else str(dataset)
        self._for_files: dict[str, Any] = {
            "frames": slice(*frames) if frames else None,
            "position": position,
            "channel": channel,
            "plane": plane,
            "shape": shape,
            "dtype": dtype,
        }

    def _open(self) -> Movie | Replay:
        self.black_level = self._black_level or 0.0
        if not is_run(self._path):
            return open_movie(self._path, dataset=self._dataset, **self._for_files)
        if given := [key for key, value in self._for_files.items() if value is not None]:
            raise StrettoError(f"{given[0]} is for files, and {self._path} is a run.")
        replay = Replay(self._path, self._dataset)
        if self._black_level is None:
            self.black_level = replay.black_level
        return replay

    async def connect(self) -> None:
        self._movie = movie = await trio.to_thread.run_sync(self._open, abandon_on_cancel=True)
        if self.frame_rate.value is None:
            if movie.frame_interval is None:
                movie.close()
                raise StrettoError(
                    f"{movie.path} does not say how fast it was recorded. Give that rate, "
                    'such as frame_rate = "40 Hz".'
                )
            self.frame_rate.value = 1 / movie.frame_interval
        self.shape, self.dtype, self.full_scale = movie.shape, movie.dtype, movie.full_scale
        self.pixel_size = self.pixel_size or movie.pixel_size
        self._film = self._frames()
        self._next: tuple[NDArray[Any], FrameInfo] | None = None

    async def close(self) -> None:
        await trio.to_thread.run_sync(self._movie.close, abandon_on_cancel=True)

    def _frames(self) -> Iterator[tuple[NDArray[Any], FrameInfo]]:
        """Numbers and times are the file's in the first pass, and go on rising in later ones."""
        movie, number, seam = self._movie, self._movie.first, ""
        time, shift, skip = (number - 1) / self.frame_rate.value, 0.0, 0
        while True:
            for batch in movie.batches():
                for slot, info in zip(batch.slots, batch.infos, strict=True):
                    if math.isnan(info.time):
                        time += 1 / self.frame_rate.value
                    else:
                        if seam:
                            shift = time + (movie.frame_interval or 0) - info.time
                        time = info.time + shift
                    if seam:
                        skip = number + 1 - info.number
                    number, why, seam = info.number + skip, seam or info.disturbance, ""
                    info = info._replace(number=number, time=time, disturbance=why)
                    yield batch.memory[slot], info
            if not self._loop:
                return
            seam = _SEAM

    def _acquire(self, slots: Slots, stop: threading.Event) -> None:
        # Not at connection: nobody journals or shows events until the camera has a ring.
        while self._movie.notes:
            message = f"{self._movie.path}: {self._movie.notes.pop(0)}"
            trio.from_thread.run_sync(
                partial(self.events.emit, "warning", self.name, message=message)
            )
        due = self.events.now()
        # A frame that a stop has overtaken waits in _next for the next start.
        while frame := self._next or next(self._film, None):
            self._next = frame
            now = self.events.now()
            if stop.wait(due - now) if due > now else stop.is_set():
                return
            slot, pixels = slots.lend()
            pixels[...] = frame[0]
            slots.publish(slot, frame[1])
            self._next = None
            due = max(due, now - _BACKLOG) + 1 / self.frame_rate.value
