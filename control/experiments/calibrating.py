"""The counter's calibration: it notes a measurement's conditions, and says what it comes to."""

import hashlib
import itertools
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import trio

from ...acquisition import Measurement
from ...acquisition.calibration import (
    DETECTOR,
    Calibration,
    Condition,
    Conditions,
    calibrate,
    check_row,
    flow_condition,
    mismatch,
    optical,
    read_calibration,
)
from ...acquisition.runs import Run, RunWriter
from ...devices import (
    Camera,
    Device,
    Laser,
    Quantity,
    Reading,
    Stage,
    StrettoError,
    TemperatureController,
    magnitude,
    plain,
)

if TYPE_CHECKING:
    from .counter import Counter

# A mask is allowed for in the valid area, and the others do not change what is found.
_IMMATERIAL = "mask", "launch", "outlines"


class Calibrating:
    def __init__(self, counter: "Counter", file: Path | None, setup: str) -> None:
        self._counter, self._setup = counter, setup
        self._of_rig = self._calibration = file and read_calibration(file)
        self._journalled = False

    def begin_run(self, run: RunWriter) -> None:
        self._run, self._calibration, self._journalled = run, self._of_rig, False

    async def note(self, plan: Measurement, flow_ul_min: float | None) -> None:
        """Before the liquid has arrived, so that a mismatch is known while it can be mended."""
        try:
            check_row(plan)
        except StrettoError as error:
            self._counter.warn(f"{error}. It is counted, but can be no standard")
        await self._counter.warm_up.wait()  # which imports the detector's settings, in a thread
        if self._calibration and not self._journalled:
            self._adopt(self._calibration)
        present = await self._conditions(plan) | flow_condition(flow_ul_min)
        if calibration := self._calibration:
            judged = self._judged(present) if calibration.curve else optical(self._judged(present))
            if fault := mismatch(self._judged(calibration.conditions), judged):
                self._counter.warn(
                    f"the calibration does not hold for {plan.label!r}, as {fault}. "
                    "It is counted all the same"
                )

    async def assessed(self, result: Measurement) -> Measurement:
        """As the run gives it from now on."""
        await self._conditions(result)

        def read() -> Measurement:
            self._run.sync()
            return next(one for one in Run(self._run.path).measurements if one.id == result.id)

        with suppress(StrettoError):  # a journal that fails is reported by the run
            kept = await trio.to_thread.run_sync(read, abandon_on_cancel=True)
            more = {name: getattr(kept, name) for name in ("concentration", "sizes", "flags")}
            return msgspec.structs.replace(result, **more)
        return result

    async def calibrate(self, without: Collection[str]) -> str:
        def make() -> tuple[Calibration, list[Path]]:
            from ...acquisition.report import write_calibration

            self._run.sync()
            calibration = calibrate([Run(folder := self._run.path)], without)
            names = itertools.chain(
                ["calibration"], map("calibration-{}".format, itertools.count(2))
            )
            name = next(name for name in names if not any(folder.glob(f"{name}.*")))
            return calibration, write_calibration(calibration, folder / name, [folder])

        calibration, files = await trio.to_thread.run_sync(make, abandon_on_cancel=True)
        self._adopt(calibration)
        others = ", ".join(file.suffix for file in files[1:])
        return f"{calibration}\n{'Written':<13}{files[0]}, {others}"

    def _adopt(self, calibration: Calibration) -> None:
        self._calibration, self._journalled = calibration, True
        self._counter.events.put(
            "calibration", self._counter.name, msgspec.to_builtins(calibration)
        )

    def _judged(self, conditions: Conditions) -> Conditions:
        return conditions

    async def _conditions(self, measurement: Measurement) -> Conditions:
        counter, found = self._counter, Conditions()
        for reading, unit, share, least in _watched(counter.camera, counter.devices):
            with suppress(StrettoError):  # it is then unknown, which no calibration admits
                if (value := await reading.sample()) is not None:
                    value = magnitude(Quantity(value, reading.unit or ""), unit)
                    name = f"{reading.device.name}.{reading.name}"
                    found[name] = Condition(value, unit, max(least, share * abs(value)))
        found[f"{counter.camera.name}.shape"] = Condition("{1}×{0}".format(*counter.camera.shape))
        if self._setup:
            found["setup"] = Condition(self._setup)
        for name, value in msgspec.structs.asdict(counter.detector_settings()).items():
            if name not in _IMMATERIAL:
                found[DETECTOR + name] = Condition(_brief(value))
        values = msgspec.to_builtins(found)
        counter.events.emit("conditions", counter.name, measurement=measurement.id, values=values)
        return found


def _watched(
    camera: Camera, devices: Sequence[Device]
) -> Iterable[tuple[Reading[Any], str, float, float]]:
    """Each with its unit, and how far it may be off: as a share, and in that unit.

    Exposure follows the light, and each film has its own focus, so that is not among them.
    """
    own = camera.parameters()
    for name, unit, share in ("exposure", "ms", 0.3), ("frame_rate", "Hz", 0.05):
        if name in own:
            yield own[name], unit, share, 0
    for device in devices:
        if isinstance(device, Laser) and "power" in device.parameters():
            yield device.power, device.power.unit or "", 0.2, 0
        elif isinstance(device, TemperatureController):
            yield device.temperature, "degC", 0, 1
        elif isinstance(device, Stage) and device.position.unit in ("deg", "rad", "mrad", "urad"):
            yield device.position, "deg", 0, 0.1


def _brief(setting: object) -> float | str:
    """A number or a word as it is; a classifier, a template or many regions by their digest."""
    setting = plain(setting)
    if isinstance(setting, str) or type(setting) in (int, float):
        return setting  # pyright: ignore[reportReturnType]
    text = msgspec.json.encode(setting, order="sorted")
    return text.decode() if len(text) <= 80 else f"SHA-256 {hashlib.sha256(text).hexdigest()[:16]}"
