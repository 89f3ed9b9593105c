"""`on`, `when`, `clip` and `pid`: turn what users write into plans for the rig's process."""

import inspect
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias, get_args

import msgspec

from ...devices import Amount, LimitError, StrettoError, magnitude
from ..conditions import Condition, as_text, name_of
from .blocks import Pid, Reaction
from .plans import Clip, Command, Finding, Kind, Loop, Rule, Watch

Action: TypeAlias = Callable[..., Any] | Clip
BACKLOG = 100
MOST_BACKLOG = 100_000
FASTEST = 0.001  # seconds between two looks


def on(
    rig: Any,
    kind: Kind,
    do: Action,
    *args: Any,
    region: Sequence[float] | None = None,
    contrast: Amount | tuple[Amount, Amount] | None = None,
    provisional: bool = False,
    debounce: Amount = "0 s",
    once: bool = False,
    backlog: int = BACKLOG,
) -> Reaction:
    """Reacts to each "landing", "withdrawal", "vibration" or "gap". Use it with `async with`.

    `do` is a function, which is given the event and `args`, a device's command, which is given
    `args`, or a `clip()`. `region` is (left, top, width, height) in pixels, and `contrast` the
    least, or (least, most). After an event, others are ignored for the time `debounce`.
    """
    if kind not in get_args(Kind):
        raise StrettoError(f"on() takes {', '.join(map(repr, get_args(Kind)))}, not {kind!r}")
    if kind in ("vibration", "gap") and (region is not None or contrast is not None):
        raise StrettoError(f"a {kind} has no region or contrast")
    if provisional and kind != "landing":
        raise StrettoError(f"a {kind} is never provisional")
    counter = _counter(rig)
    finding = Finding(counter.name, kind, _region(region), _contrast(contrast), bool(provisional))
    return _react(counter.rig, f"on {kind}", finding, do, args, debounce, once, backlog)


def when(
    parameter: Any,
    do: Action,
    *args: Any,
    above: Amount | None = None,
    below: Amount | None = None,
    equals: Any = None,
    outside: tuple[Amount, Amount] | None = None,
    every: Amount | None = None,
    debounce: Amount = "0 s",
    once: bool = False,
    backlog: int = BACKLOG,
) -> Reaction:
    """Reacts each time that a condition on a parameter comes to hold. Use it with `async with`.

    `do` is as for `on`; a function is given the value. The condition must first hold for the time
    `debounce`. An instrument is asked `every` 0.5 s, and a graph every 0.05 s.
    """
    condition = Condition.on(parameter, above=above, below=below, equals=equals, outside=outside)
    usual = "0.05 s" if parameter.device.description.family == "graph" else "0.5 s"
    watch = Watch(condition, _seconds("every", usual if every is None else every, FASTEST))
    return _react(parameter.rig, f"when {condition}", watch, do, args, debounce, once, backlog)


def clip(
    before: Amount = "1 s", after: Amount = "1 s", *, camera: Any = None, memory: Amount = "2 GiB"
) -> Clip:
    """For `on` or `when`: saves the frames around each event in the run's folder clips/."""
    sides = _seconds("before", before), _seconds("after", after)
    return Clip(*sides, magnitude(memory, "B"), getattr(camera, "name", camera))


def pid(
    reading: Any,
    setting: Any,
    target: Amount,
    *,
    kp: Amount | None = None,
    ki: Amount | None = None,
    kd: Amount | None = None,
    limits: tuple[Amount, Amount] | None = None,
    every: Amount = "1 s",
    stale_after: Amount | None = None,
    keep: bool = False,
) -> Pid:
    """Steers a setting so that a reading stays at `target`. Use it with `async with`.

    Gains have units, such as kp="2 mW/K" and ki="0.1 mW/K/s". They are negative where more of the
    setting gives less of the reading. At the end the setting goes back to where it was, unless
    `keep` is true and the block has ended well.
    """
    names, period = (name_of(reading), name_of(setting)), _seconds("every", every, FASTEST)
    patience = max(5, 3 * period) if stale_after is None else _seconds("stale_after", stale_after)
    if limits is not None and (isinstance(limits, str) or len(limits) != 2):
        raise StrettoError(f"limits takes (low, high), not {limits!r}")
    amounts = as_text([target, (kp, ki, kd), limits])
    loop = Loop(*names, *amounts, every=period, stale_after=patience, keep=bool(keep))
    name, rig = "pid from {} to {}".format(*names), setting.rig
    return Pid(rig, name, rig.reactions.regulate(name, loop))


def _react(
    rig: Any,
    name: str,
    trigger: Finding | Watch,
    do: Action,
    args: Sequence[Any],
    debounce: Amount,
    once: bool,
    backlog: int,
) -> Reaction:
    if type(backlog) is not int or not 0 <= backlog <= MOST_BACKLOG:
        raise LimitError(f"backlog must be a whole number from 0 to {MOST_BACKLOG:,}")
    action, handler = _action(do, args)
    unnamed = "clip" if action else "a function"
    what = getattr(action, "name", getattr(getattr(do, "func", do), "__name__", unnamed))
    rule = Rule(trigger, action, _seconds("debounce", debounce), bool(once), backlog)
    name = f"{name}: {what}"
    return Reaction(rig, name, rig.reactions.react(name, rule), handler)


def _action(
    do: Any, args: Sequence[Any]
) -> tuple[Command | Clip | None, Callable[[Any], Any] | None]:
    """What the rig's process can do by itself, or else the handler that is called here."""
    function: Callable[..., Any] = do
    if isinstance(do, Clip) and not args:
        return do, None
    bound: Any = callable(do) and partial(function, *args)  # nested partials are flattened
    if bound and getattr(bound.func, "verb", "") in ("command", "set"):
        kwargs = {key: as_text(value) for key, value in bound.keywords.items()}
        return Command(bound.func.name, as_text(bound.args), kwargs), None
    if not bound or hasattr(bound.func, "rig") or do is clip:
        raise StrettoError(
            "a reaction takes a function, a command that is not yet called, such as "
            f'`rig.pump.stop` or `rig.laser.power.set, "5 mW"`, or `clip()`; not {do!r:.80}'
        )
    try:
        inspect.signature(function).bind(None, *args)
    except TypeError as error:
        raise StrettoError(f"a handler is called with the event first, but {error}") from None
    except ValueError:
        pass  # a built-in function that does not tell its signature

    async def handle(event: Any) -> None:
        await function(event, *args)

    if inspect.iscoroutinefunction(function):
        return None, handle
    return None, lambda event: function(event, *args)


def _counter(source: Any) -> Any:
    devices = [source] if hasattr(source, "description") else source
    counters = [device for device in devices if device.description.family == "counter"]
    if len(counters) != 1:
        raise StrettoError("on() takes a rig that has one counter, or the counter that is meant")
    return counters[0]


def _region(region: Any) -> tuple[float, float, float, float] | None:
    try:
        box = msgspec.convert(as_text(region), tuple[float, float, float, float] | None)
        if box is None or (all(map(math.isfinite, box)) and min(box[2:]) > 0):
            return box
    except msgspec.ValidationError:
        pass
    raise StrettoError(f"region takes (left, top, width, height) in pixels, not {region!r:.80}")


def _contrast(contrast: Any) -> tuple[float, float] | None:
    if contrast is None:
        return None
    given = as_text(contrast if isinstance(contrast, tuple | list) else [contrast])
    least, most, *rest = *(magnitude(end, "") for end in given), 1e9, 1e9
    if not 0 <= least < most or len(rest) > 2:
        raise StrettoError(
            f"contrast takes the least, or (least, most), without a sign; not {contrast!r}"
        )
    return least, most


def _seconds(name: str, amount: Amount, least: float = 0) -> float:
    if (seconds := magnitude(amount, "s")) < least:
        raise LimitError(f"{name} must be {least:g} s or more, not {amount}")
    return seconds
