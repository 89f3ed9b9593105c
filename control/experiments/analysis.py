"""The thread that feeds a ring's frames to the detector, and journals what it finds."""

import contextlib
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import trio

from ...acquisition import Findings, Spread
from ...devices import Camera
from .lookout import Lookout
from .watchdog import TICK

if TYPE_CHECKING:
    from ...acquisition.ring import Gap, Ring
    from ...acquisition.runs import CountingWriter, RunWriter
    from ...processing.landings import DetectorSettings

GIVE_WAY = 0.0015
"""Seconds after a landing in which its reactions have the interpreter to themselves."""
FAST, GATHER = 2000, 0.005
"""Above so many frames a second, batches are at least so many seconds apart. Smaller ones would
keep the interpreter from the camera's thread."""


class Audience(NamedTuple):
    """What is called on the rig's loop for each batch, in this order."""

    gaps: Callable[[list["Gap"]], None]
    announce: Callable[[Findings], None]
    """At once, if there are landings."""
    account: Callable[[Findings], None]
    warn: Callable[[str], None]
    """Of a bare patch."""


class Analysis:
    """One stretch of counting. Its thread cleans up after itself, so it can be left behind."""

    def __init__(
        self,
        ring: "Ring",
        run: "RunWriter",
        camera: Camera,
        settings: Callable[[], "DetectorSettings"],
        record: bool,
        audience: Audience,
    ) -> None:
        self.ready = trio.Event()
        """Set once no frame will be missed, or the thread has failed."""
        self.ended = trio.Event()
        self.error: Exception | None = None
        self.busy = False
        """Whether the thread waits for the detector, as opposed to frames."""
        self.stopping = False
        self._ring, self._run, self._camera, self._record = ring, run, camera, record
        self._settings, self._audience = settings, audience
        self._writer: CountingWriter | None = None
        self._token = trio.lowlevel.current_trio_token()
        threading.Thread(target=self._work, name="detector", daemon=True).start()

    @property
    def counting(self) -> int:
        """Its id in the run, once it is ready."""
        return self._writer.id if self._writer else 0

    @property
    def next_frame(self) -> int:
        return self._ring.next_number or 0

    async def tick(self, at_most: float) -> float:
        """Waits until it is time to look after it again, and returns the seconds to reckon."""
        with trio.move_on_after(max(0, min(TICK, at_most))):
            await self.ended.wait()
        return TICK

    def stop(self) -> None:
        """Ends the stretch at the latest frame. `ended` follows once all is analysed and kept."""
        self.stopping = True
        if self._writer:
            self._writer.stop()

    def _work(self) -> None:
        try:
            self._count()
        except Exception as error:
            self.error = error
        finally:
            self._tell(self.ready.set)
            self._tell(self.ended.set)

    def _count(self) -> None:
        from ...processing.landings import Detector

        ring, run, camera = self._ring, self._run, self._camera
        settings = self._settings()
        with Detector(ring.shape, ring.dtype, settings, first_id=run.next_id) as detector:
            detector.pin(ring.memory)
            spread = Spread(ring.shape, settings.mask, settings.regions)
            lookout = Lookout(spread, partial(self._tell, self._audience.warn))
            if self.stopping:
                return
            with run.counting(ring, settings, record=self._record, camera=camera.name) as writer:
                self._writer = writer
                if self.stopping:  # `stop` came too early to find the writer
                    writer.stop()
                self._tell(self.ready.set)
                began = time.perf_counter()
                for lease in writer.reader:
                    self.busy, last, began = True, began, time.perf_counter()
                    if lease.gaps:
                        self._tell(self._audience.gaps, lease.gaps)
                    findings = detector.feed(lease)
                    self._report(findings, keeping_up=len(lease) == 1)
                    writer.add(findings, lease)
                    lookout.hear(findings)
                    self.busy = False
                    if len(lease) > max(FAST * (began - last), FAST * GATHER):
                        lease.release()
                        time.sleep(max(began + GATHER - time.perf_counter(), 0))
                self.busy = True
                findings = detector.finish()
                writer.add(findings)
                self._report(findings, keeping_up=False)

    def _report(self, findings: Findings, keeping_up: bool) -> None:
        if findings.landings:
            self._tell(self._audience.announce, findings)
            if keeping_up:  # Then nothing is delayed: the next landings are a block of frames away.
                time.sleep(GIVE_WAY)
        self._tell(self._audience.account, findings)

    def _tell(self, callback: Callable[..., None], *args: object) -> None:
        with contextlib.suppress(trio.RunFinishedError):
            self._token.run_sync_soon(callback, *args)
