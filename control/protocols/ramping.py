"""Leads a setting to a value in a straight line, by the stopwatch."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from ...devices import (
    Amount,
    LimitError,
    Quantity,
    Setting,
    StateError,
    StrettoError,
    TemperatureController,
    magnitude,
)

_STEPS = 1000
_SHORTEST_STEP = 0.1  # s


async def lead(
    setting: Setting,
    to: Amount,
    rate: Amount | None,
    over: Amount | None,
    taking: Callable[[float], AbstractContextManager[None]],
) -> None:
    """`taking` is told how many seconds the ramp needs."""
    device, unit = setting.device, setting.unit or ""
    if (rate is None) == (over is None):
        raise StrettoError("a ramp takes either rate= or over=")
    bath = device if isinstance(device, TemperatureController) else None
    bath = bath if bath and setting is bath.setpoint else None
    end, stops = setting.check(to), device.stops
    start = magnitude(await (bath.temperature if bath else setting).get(), unit)
    speed = f"{'K' if bath else unit or '1'}/s"
    pace = magnitude(over, "s") if over is not None else magnitude(rate or 0, speed)
    if pace <= 0:
        raise LimitError(f"{rate or over} must be above 0, also for a ramp downwards")
    seconds = pace if rate is None else abs(end - start) / pace
    if start == end or (device.by_hand and not bath):
        await setting.set(to)
        return

    async def step(amount: Amount) -> None:
        if setting.overrides_a_stop and device.stops != stops:
            raise StateError(f"{device.name} was stopped before it reached {to}")
        await setting.set(amount)

    with taking(seconds):
        if bath:  # which knows its instrument's resolution, and gives way to another setpoint
            return await bath.ramp(to, rate or Quantity(abs(end - start) / seconds, speed))
        stopwatch = device.gate.stopwatch
        began = stopwatch.now()
        while (left := began + seconds - stopwatch.now()) > 1e-9:
            value = float(f"{end - (end - start) * left / seconds:.6g}")
            await step(Quantity(setting.nearest(value), unit))
            await stopwatch.sleep(min(max(seconds / _STEPS, _SHORTEST_STEP), left))
        await step(to)
