"""A camera behind a library that blocks: its settings, its preparation and its stream."""

import functools
import math
import threading
from abc import abstractmethod
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from typing import Literal, NamedTuple, TypedDict, TypeVar, Unpack

import trio

from ...core.errors import DeviceError, LimitError, StateError, StrettoError
from ...core.frames import Slots
from ...core.parameters import Setting
from ...core.units import Amount, Quantity, magnitude
from ...families.camera import Camera
from .stamps import Arrival, Settings, Stamper

T = TypeVar("T")
Name = Literal["exposure", "gain", "frame_rate"]

_STOPPING = 2.0
_INCOMPLETE = (
    "a frame came incomplete. It is a gap, as any more will be. Check the cable, lower the frame "
    "rate, or give a network camera larger packets"
)
_FULL = "the computer fell behind, and the camera's buffers filled up. Lower the frame rate"


class Keys(TypedDict, total=False):
    """The keys of every real camera's table."""

    exposure: str
    gain: str | float
    frame_rate: str
    region: tuple[int, int, int, int]
    binning: int | tuple[int, int]
    pixel_size: tuple[str, str]
    black_level: float
    full_scale: float
    trigger: str
    trigger_timeout: str


class Knob(NamedTuple):
    """How a library reads and writes a setting. Each call blocks."""

    unit: str
    read: Callable[[], float]
    write: Callable[[float], None]
    bounds: Callable[[], tuple[float, float]]


class _Bounded(Setting):
    """A setting whose limits move with the camera's other settings, within those of the rig."""

    _rig = -math.inf, math.inf

    def narrow(self, low: Amount, high: Amount) -> None:
        super().narrow(low, high)
        self._rig = magnitude(low, self._unit), magnitude(high, self._unit)

    def bound(self, low: float, high: float) -> None:
        self.limits = max(low, self._rig[0]), min(high, self._rig[1])


class StreamingCamera(Camera):
    """The rig file's keys reach the instrument only in `prepare`, so connecting changes nothing."""

    gain: Setting
    _lag = 0
    """How many frames may be inside the camera when a setting changes."""

    def __init__(self, **keys: Unpack[Keys]) -> None:
        super().__init__()
        self._keys = keys
        binning, region = keys.get("binning"), keys.get("region")
        self._binning = (binning, binning) if isinstance(binning, int) else binning
        if self._binning and min(self._binning) < 1:
            raise LimitError(f"binning must be 1 or more, not {binning}")
        if region and (min(region[:2]) < 0 or min(region[2:]) < 1):
            raise LimitError(f"region must be [x, y, width, height] in pixels, not {list(region)}")
        if not 0 <= keys.get("black_level", 0) < keys.get("full_scale", math.inf):
            raise LimitError("black_level must be 0 or more, and lie below full_scale")
        self._measure_pixels(keys.get("pixel_size"))
        self._unbinned = self.pixel_size
        if trigger := keys.get("trigger"):
            self.triggered_by = "software" if trigger.lower() == "software" else "external"
            self.trigger_timeout = magnitude(keys.get("trigger_timeout", "1 min"), "s")
            if self.trigger_timeout <= 0:
                raise LimitError("trigger_timeout must be longer than 0 s")
        self._library = threading.RLock()
        """Held for each talk with the instrument."""
        self._streaming = threading.Lock()
        self._turn = trio.Lock()
        self._knobs: dict[Name, Knob] = {}
        self._stamper = Stamper()
        self._published = -1
        self._prepared = self._flowing = self._triggered = False
        self._changed: dict[str, object] = {}
        """What `_configure` wrote, for the journal."""
        self._warned: set[str] = set()

    @abstractmethod
    def _open(self) -> dict[Name, Knob]:
        """Opens the camera, and sets `identity`, `shape` and `dtype` without writing to it."""

    @abstractmethod
    def _configure(self) -> None:
        """Applies region, format and trigger, makes the counts linear, and learns their range."""

    @abstractmethod
    def _frames(self, slots: Slots) -> Generator[Arrival | None]:
        """Yields None once it streams, then each frame, and None after each short wait in vain."""

    @abstractmethod
    def _release(self) -> None:
        """Lets go of the camera, however far `_open` came."""

    def _fire(self) -> None:
        """Sends a software trigger."""
        raise NotImplementedError

    async def connect(self) -> None:
        self._token = trio.lowlevel.current_trio_token()
        self._knobs = await self._call(self._open)
        for name, knob in self._knobs.items():
            read = functools.partial(self._call, knob.read)
            write = functools.partial(self._set, name)
            setattr(self, name, _Bounded(read, write, unit=knob.unit, value=await read()))
        await self._call(self._learn_limits)
        if "frame_rate" not in self._knobs:
            self.frame_rate = Setting(self._measure_rate, self._refuse_rate, unit="Hz")
        elif self._keys:  # A smaller region or a shorter exposure may yet allow more.
            self.frame_rate.limits = self.frame_rate.limits[0], math.inf
        for name in ("gain", "frame_rate"):
            if name in self._keys and name not in self._knobs:
                raise DeviceError(f"{self.identity} has no {name} to set; remove that key")
        self._first_values()

    async def prepare(self) -> None:
        async with self._turn:
            if self._prepared:
                return
            try:
                await self._call(self._apply_keys)
                for name, knob in self._knobs.items():
                    getattr(self, name).update(await self._call(knob.read))
            except StrettoError as error:
                error.args = (f"{self.name}: {error}",)
                raise
            self._prepared = True
            levels = {"black_level": self.black_level, "full_scale": self.full_scale}
            self.events.emit("prepared", self.name, changed=self._changed, **levels)

    async def make_safe(self) -> None:
        with trio.move_on_after(_STOPPING):
            return await super().make_safe()
        # A sound library may first finish its start, or an exposure. That does no harm, so the
        # stream is left to end by itself. The next call waits for that, and fails if it never does.
        self.enter("idle")

    async def close(self) -> None:
        def release() -> None:
            self._stop.set()
            with self._streaming, self._library:
                self._release()

        await trio.to_thread.run_sync(release, abandon_on_cancel=True)

    def _bin_pixels(self, binning: tuple[int, int]) -> None:
        if size := self._unbinned:
            self.pixel_size = size[0] * binning[0], size[1] * binning[1]

    def _apply_keys(self) -> None:
        values = self._first_values()
        self._configure()
        for name, value in values.items():
            self._write(name, value)
        self.full_scale = self._keys.get("full_scale", self.full_scale)
        self.black_level = self._keys.get("black_level", self.black_level)
        if self.black_level >= (self.full_scale or math.inf):
            raise LimitError(f"black_level must lie below the full scale of {self.full_scale}")
        self._settings = Settings(0, self._knobs["exposure"].read() / 1000)
        self._learn_limits()

    def _first_values(self) -> dict[Name, float]:
        """The exposure comes before the rate, which it limits."""
        return {
            name: getattr(self, name).check(amount)
            for name in self._knobs
            if (amount := self._keys.get(name)) is not None
        }

    def _learn_limits(self) -> None:
        for name, knob in self._knobs.items():
            getattr(self, name).bound(*knob.bounds())

    async def _measure_rate(self) -> float:
        if not self._stamper.rate:
            raise StateError("this camera's rate is known only once it has taken frames")
        return self._stamper.rate

    async def _refuse_rate(self, _: float) -> None:
        raise StateError("this camera has no rate to set; its exposure and region decide it")

    async def _call(self, function: Callable[..., T], *args: object) -> T:
        def locked() -> T:
            with self._library:
                trio.from_thread.check_cancelled()  # or it might undo a later call
                return function(*args)

        return await trio.to_thread.run_sync(locked, abandon_on_cancel=True)

    async def _set(self, name: Name, value: float) -> int:
        await self.prepare()
        async with self._turn:
            return await self._call(self._change, name, value)

    def _change(self, name: Name, value: float) -> int:
        """Runs to its end in one thread, so that a cancelled set, too, marks its frames."""
        old = self._settings
        if name != "frame_rate" and math.isclose(value, self._knobs[name].read()):
            return old.revision  # A rate may be there without being in force.
        cause = f"change of {name.replace('_', ' ')}"
        self._settings = new = Settings(old.revision + 1, math.nan, cause, self._lag, False)
        try:
            self._write(name, value)
        finally:
            with suppress(DeviceError):  # A new rate can shorten the exposure.
                new = new._replace(exposure=self._knobs["exposure"].read() / 1000)
            at_rest = self.triggered_by == "software" and not self._triggered
            self._settings = new._replace(confirmed=True, lag=None if at_rest else new.lag)
        self._learn_limits()
        return new.revision

    def _write(self, name: Name, value: float) -> None:
        knob = self._knobs[name]
        asked, (low, high) = Quantity(value, knob.unit), knob.bounds()
        if not low <= value <= high:
            raise LimitError(
                f"with its other settings as they are, the {name} cannot be {asked:g}, "
                f"only {low:g} to {Quantity(high, knob.unit):g}"
            )
        knob.write(value)
        found = knob.read()
        if not math.isclose(found, value, rel_tol=0.01, abs_tol=0.09 * (knob.unit == "dB")):
            slow = ", or its exposure, region or link allow no more" * (name == "frame_rate")
            raise DeviceError(
                f"the {name} was set to {asked:g}, but is now {Quantity(found, knob.unit):g}. "
                f"The camera has ignored the value, or has only coarser steps{slow}"
            )

    async def _trigger(self) -> int:
        def fire() -> None:
            self._triggered = True
            try:
                self._fire()
            except DeviceError:
                self._triggered = False
                raise

        async with self._turn:
            with trio.move_on_after(3 + self.exposure.value / 1000):
                await self._await_frame()  # that of a trigger which was cancelled
                await self._call(fire)
                await self._await_frame()
                if self._published != self._stamper.number:
                    raise DeviceError("the frame came incomplete; check the cable")
                return self._published
            self._triggered = False
            raise DeviceError("no frame followed the trigger; check the camera and its cable")

    async def _await_frame(self) -> None:
        while self._triggered or not self._flowing:
            if self.state.value != "acquiring":
                raise StateError(self.fault or "it was stopped")
            await trio.sleep(0.001)

    def _acquire(self, slots: Slots, stop: threading.Event) -> None:
        stamper, now = self._stamper, self.events.now
        with self._streaming, closing(self._frames(slots)) as frames:
            try:
                with self._library:
                    next(frames)
                    stamper.begin(self._settings)
                self._flowing = True
                while not stop.is_set():
                    before = self._settings
                    arrival = next(frames)
                    info = stamper.stamp(arrival, before, self._settings, now())
                    if not arrival:
                        continue
                    if info:
                        slots.publish(arrival.slot, info)
                        self._published = info.number
                    self._triggered = False
                    if arrival.full or not info:
                        self._warn_once(_FULL if arrival.full else _INCOMPLETE)
            finally:
                self._flowing = self._triggered = False

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            with suppress(trio.RunFinishedError):
                self._token.run_sync_soon(self.warn, message)
