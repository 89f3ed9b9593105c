"""The thread that feeds a ring's frames to the detector, and journals what it finds."""

import contextlib
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

import trio

from ...acquisition import Findings
from ...devices import Camera

if TYPE_CHECKING:
    from ...acquisition.ring import Ring
    from ...acquisition.runs import CountingWriter, RunWriter

SLOW_DISK = (
    "the disk is too slow for the camera, so some frames are neither recorded nor counted. "
    "Use a faster disk or fewer frames, or count with `record=False`"
)


class Analysis:
    """One stretch of counting. Its thread cleans up after itself, so it can be left behind."""

    def __init__(
        self,
        ring: "Ring",
        run: "RunWriter",
        camera: Camera,
        polarity: Literal["bright", "dark"],
        record: bool,
        report: Callable[[Findings], None],
        warn: Callable[[str], None],
    ) -> None:
        self.ready = trio.Event()
        """Set once no frame will be missed, or the thread has failed."""
        self.ended = trio.Event()
        self.error: Exception | None = None
        self.busy = False
        """Whether the thread waits for the detector, as opposed to frames."""
        self.stopping = False
        self._ring, self._run, self._camera, self._record = ring, run, camera, record
        self._polarity: Literal["bright", "dark"] = polarity
        self._report, self._warn = report, warn
        self._writer: CountingWriter | None = None
        self._token = trio.lowlevel.current_trio_token()
        threading.Thread(target=self._work, name="detector", daemon=True).start()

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
        from ...processing.landings import Detector, DetectorSettings

        ring, run, camera, warned = self._ring, self._run, self._camera, False
        settings = DetectorSettings(
            polarity=self._polarity,
            full_scale=camera.full_scale,
            black_level=camera.black_level,
            pixel_size=camera.pixel_size,
        )
        with Detector(ring.shape, ring.dtype, settings, first_id=run.next_id) as detector:
            detector.pin(ring.memory)
            if self.stopping:
                return
            with run.counting(ring, settings, record=self._record, camera=camera.name) as writer:
                self._writer = writer
                if self.stopping:  # `stop` came too early to find the writer
                    writer.stop()
                self._tell(self.ready.set)
                for lease in writer.reader:
                    self.busy = True
                    findings = detector.feed(lease)
                    writer.add(findings, lease)
                    self._tell(self._report, findings)
                    if not warned and any(gap.cause == "withheld" for gap in lease.gaps):
                        self._tell(self._warn, SLOW_DISK)
                        warned = True
                    self.busy = False
                self.busy = True
                findings = detector.finish()
                writer.add(findings)
                self._tell(self._report, findings)

    def _tell(self, callback: Callable[..., None], *args: object) -> None:
        with contextlib.suppress(trio.RunFinishedError):
            self._token.run_sync_soon(callback, *args)
