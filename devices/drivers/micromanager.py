"""Any camera that has a Micro-Manager adapter, through pymmcore, at one copy a frame."""

import functools
import math
import re
import time
from collections.abc import Generator
from importlib import import_module
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from ..core.errors import DeviceError, StrettoError
from ..core.frames import Slots
from .cameras.stamps import Arrival
from .cameras.streaming import Keys, Knob, Name, StreamingCamera

_LABEL = "camera"
_RATES = "AcquisitionFrameRate", "FrameRate", "Frame Rate", "FPS"
_AUTOMATIC = re.compile(r"(exposure|gain)auto(mode)?|auto(exposure|gain)|(gamma|lut)enabled?")
_OFF = "off", "manual", "false", "no", "disabled", "0"


class MicroManagerCamera(StreamingCamera):
    """One `device` of an `adapter`, whose library lies in the folder `path`."""

    def __init__(
        self,
        path: Path,
        adapter: str,
        device: str,
        properties: dict[str, str | int | float] | None = None,
        **keys: Unpack[Keys],
    ) -> None:
        super().__init__(**keys)
        if self.triggered_by == "software":
            raise StrettoError("Micro-Manager has no software trigger for a running camera")
        if self.triggered_by and not (properties and "black_level" in keys):
            raise StrettoError(
                "a triggered camera needs `properties` that choose the trigger, and `black_level`"
            )
        if self._binning and self._binning[0] != self._binning[1]:
            raise StrettoError("Micro-Manager bins both directions alike; give binning one number")
        self._path, self._adapter, self._device = Path(path), adapter, device
        self._properties = {name: str(value) for name, value in (properties or {}).items()}
        self.dtype = np.dtype(np.uint16)  # Properties that are set later decide on the depth.
        self._core: Any = None
        self._running = False

    def _open(self) -> dict[Name, Knob]:
        try:
            self._pymmcore: Any = import_module("pymmcore")
        except ImportError:
            raise DeviceError("this driver needs pymmcore: install stretto[micromanager]") from None
        self._core = self._pymmcore.CMMCore()
        ask = self._ask
        ask("setDeviceAdapterSearchPaths", [str(self._path)])
        if self._adapter not in (adapters := ask("getDeviceAdapterNames")):
            found = ", ".join(sorted(adapters)) or "none"
            raise DeviceError(f"{self._path} has no adapter {self._adapter!r}; it has {found}")
        ask("loadDevice", _LABEL, self._adapter, self._device)
        if ask("getDeviceType", _LABEL) != self._pymmcore.CameraDevice:
            raise DeviceError(f"the device {self._device!r} of {self._adapter} is not a camera")
        for name in filter(self._has, list(self._properties)):
            if ask("isPropertyPreInit", _LABEL, name):
                self._demand(name, self._properties.pop(name))
        ask("initializeDevice", _LABEL)
        ask("setCameraDevice", _LABEL)
        names = map(self._get, filter(self._has, ["CameraName", "CameraID"]))
        self.identity = " ".join([self._adapter, *names])
        present = self._binned()
        self._factor = factor = self._binning[0] if self._binning else present
        self._region = self._keys.get("region") or [n * present // factor for n in ask("getROI")]
        self.shape = self._region[3], self._region[2]
        self._bin_pixels((factor, factor))
        exposure = Knob(
            "ms",
            functools.partial(ask, "getExposure"),
            functools.partial(self._between_sequences, "setExposure"),
            functools.partial(self._bounds, "Exposure", 0),
        )
        knobs: dict[Name, Knob | None] = {
            "exposure": exposure,
            "gain": self._knob("", "Gain"),
            "frame_rate": self._knob("Hz", *_RATES),
        }
        return {name: knob for name, knob in knobs.items() if knob}

    def _release(self) -> None:
        if self._core:
            self._ask("unloadAllDevices")
            self._core = None

    def _configure(self) -> None:
        ask = self._ask
        for name, value in self._properties.items():
            self._demand(name, value)
        if (factor := self._factor) != self._binned():
            square = f"{factor}x{factor}"
            self._demand("Binning", square if square in self._choices("Binning") else str(factor))
        if "region" in self._keys:
            ask("clearROI")
        if list(ask("getROI")) != list(self._region):
            ask("setROI", *self._region)
        if (found := list(ask("getROI"))) != list(self._region):
            raise DeviceError(f"the region is {found}, not {list(self._region)}; give that key")
        if ask("getBytesPerPixel") > 2 or ask("getNumberOfCameraChannels") > 1:
            raise DeviceError("only monochrome frames of up to 16 bits can be used; set PixelType")
        for name in ask("getDevicePropertyNames", _LABEL):
            plain = re.sub(r"[\W_]", "", name.lower())
            off = [choice for choice in self._choices(name) if choice.lower() in _OFF]
            if not ask("isPropertyReadOnly", _LABEL, name):
                if _AUTOMATIC.fullmatch(plain) or (plain == "gamma" and off not in ([], ["0"])):
                    self._demand(name, off[0] if off else "0")
                elif plain == "gamma":
                    self._demand(name, "1")
        ask("initializeCircularBuffer")  # or the first start would clear 250 MB, and hold up a stop
        self.full_scale = most = 2 ** ask("getImageBitDepth") - 1
        if "black_level" not in self._keys:
            self.black_level = self._measure_black_level(most)

    def _measure_black_level(self, full_scale: float) -> float:
        """No property reliably states it. Two very short exposures show what none would give."""
        ask, exposure = self._ask, self._ask("getExposure")
        shortest = max(self._bounds("Exposure", 0)[0], 0.01)
        seen: dict[float, float] = {}
        try:
            for milliseconds in (shortest, 3 * shortest):
                ask("setExposure", milliseconds)
                ask("snapImage")
                seen[ask("getExposure")] = float(ask("getImage").mean())
        finally:
            ask("setExposure", exposure)
        level = np.polyfit(list(seen), list(seen.values()), 1)[1] if len(seen) > 1 else math.inf
        if max(level, *seen.values()) > full_scale / 2:
            raise DeviceError(
                "its black level cannot be measured. Give black_level, the counts that a pixel "
                "reads in the dark"
            )
        return max(float(level), 0.0)

    def _frames(self, slots: Slots) -> Generator[Arrival | None]:
        ask, tags = self._ask, self._pymmcore.Metadata()
        self._first = self._counter = 0
        ask("startContinuousSequenceAcquisition", 0.0)
        self._running = True
        try:
            yield None
            while True:
                with self._library:
                    waiting = ask("getRemainingImageCount")
                    if waiting and (image := self._pop(tags)) is not None:
                        # A full buffer is emptied without a word, but this number then jumps.
                        number = int(tags.GetSingleTag("ImageNumber").GetValue())
                        self._counter = self._first + number + 1
                        slot, pixels = slots.lend()
                        pixels[:] = image
                        clock = float(tags.GetSingleTag("ElapsedTime-ms").GetValue()) / 1000
                        arrival = Arrival(slot, self._counter, clock, waiting - 1)
                    elif ask("isSequenceRunning"):
                        arrival = None
                    else:
                        raise DeviceError("the camera has stopped; check its cable and its power")
                yield arrival
                time.sleep(0 if arrival else 0.002)
        finally:
            with self._library:
                self._running = False
                ask("stopSequenceAcquisition")

    def _pop(self, tags: Any) -> Any:
        """None if the buffer has overflowed, and so been emptied, since its frames were counted."""
        try:
            return self._ask("popNextImageMD", tags)
        except IndexError:
            return None

    def _between_sequences(self, function: str, *args: object) -> None:
        """Many adapters ignore a change while they stream. The frames left unread are a gap."""
        if not self._running:
            return self._ask(function, *args)
        self._ask("stopSequenceAcquisition")
        self._first = self._counter = self._counter + self._ask("getRemainingImageCount")
        try:
            self._ask(function, *args)
        finally:
            self._ask("startContinuousSequenceAcquisition", 0.0)

    def _knob(self, unit: str, *names: str) -> Knob | None:
        for name in filter(self._has, names):
            text = self._ask("getPropertyType", _LABEL, name) == self._pymmcore.String
            if not (text or self._ask("isPropertyReadOnly", _LABEL, name)):
                return Knob(
                    unit,
                    lambda name=name: float(self._get(name)),
                    functools.partial(self._set_number, name),
                    functools.partial(self._bounds, name, 0 if unit else -math.inf),
                )
        return None

    def _set_number(self, name: str, value: float) -> None:
        """Choices are compared as text, and a float would be sent as "2.000000"."""
        choices = (text for text in self._choices(name) if math.isclose(float(text), value))
        self._between_sequences("setProperty", _LABEL, name, next(choices, value))

    def _bounds(self, name: str, least: float) -> tuple[float, float]:
        if not (self._has(name) and self._ask("hasPropertyLimits", _LABEL, name)):
            return least, math.inf
        low, high = (
            self._ask(f"getProperty{end}Limit", _LABEL, name) for end in ("Lower", "Upper")
        )
        return low, high

    def _demand(self, name: str, value: str) -> None:
        if not self._has(name):
            names = ", ".join(self._ask("getDevicePropertyNames", _LABEL))
            raise DeviceError(f"there is no property {name!r}, only {names}")
        if (choices := self._choices(name)) and value not in choices:
            raise DeviceError(f"{name} cannot be {value!r}, only {', '.join(choices)}")
        if self._get(name) != value:
            self._ask("setProperty", _LABEL, name, value)
            self._changed[name] = value
        found = self._get(name)
        text = self._ask("getPropertyType", _LABEL, name) == self._pymmcore.String
        if found != value and (text or not math.isclose(float(found), float(value), rel_tol=0.01)):
            raise DeviceError(f"{name} was set to {value!r}, but is now {found!r}")

    def _binned(self) -> int:
        return int(self._get("Binning").split("x")[0]) if self._has("Binning") else 1

    def _has(self, name: str) -> bool:
        return self._ask("hasProperty", _LABEL, name)

    def _get(self, name: str) -> str:
        return self._ask("getProperty", _LABEL, name)

    def _choices(self, name: str) -> tuple[str, ...]:
        return self._ask("getAllowedPropertyValues", _LABEL, name)

    def _ask(self, function: str, *args: object) -> Any:
        try:
            return getattr(self._core, function)(*args)
        except (RuntimeError, ValueError, OSError, MemoryError) as error:
            raise DeviceError(f"Micro-Manager reports: {error}") from None
