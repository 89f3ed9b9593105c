"""Stands between a protocol and its rig: keeps how calls ended, and on a resume answers them."""

from collections.abc import AsyncGenerator, AsyncIterable, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext
from typing import Any, Self

import trio

from ...devices import Description, Quantity, StrettoError, magnitude
from . import inputs
from .checkpoint import Order
from .history import Given, History
from .choices import choose, decide
from .place import KEPT, Place, failure, fingerprint, present
from .values import thaw

_OWN = {("protocol", "step"), ("protocol", "finish_step")}


class Playback:
    """A link. Only a call that the journal does not account for goes on to the rig."""

    def __init__(
        self, link: Any, descriptions: Mapping[str, Description], history: History
    ) -> None:
        self._link, self._history = link, history
        self._pumps = {name for name, about in descriptions.items() if about.family == "pump"}
        self._to_start: list[Order] = []
        self._starting = trio.Lock()
        history.caught_up = self._catch_up

    def __getattr__(self, name: str) -> Any:
        return getattr(self._link, name)

    async def confirm_and_restore(self, preface: str) -> bool:
        """Has every question answered before the rig is touched. False if the answer is no."""
        history, restore = self._history, self._history.checkpoint.restore
        used = {pump: Quantity(volume, "uL") for pump, volume in history.used.items() if volume}
        where = f"after the step {history.last!r}" if history.last else "from the start"
        question = f"{preface} It goes on {where}."
        if restore:
            question += f" First: {'; '.join(map(str, restore))}."
        for pump, volume in used.items():
            question += f" The budget of {pump} is charged with {volume:.4g}, unless refilled."
        choices = ("yes", "no", "refilled")[: 2 + bool(used)]
        if (answer := await choose(self._ask, f"{question} Go on?", choices)) == "no":
            return False
        for order in history.checkpoint.running:
            question = (
                f"{order} was under way when that step ended, and what it did since would be done "
                "twice. Start it again?"
            )
            if await choose(self._ask, question, ("again", "skip")) == "again":
                self._to_start.append(order)
        for dose in history.doses.values():
            dose.answer = await decide(self._ask, dose)
        for pump, volume in used.items() if answer == "yes" else ():
            await self._link.call("protocol", "carry_over", "command", (pump, volume), {})
        for order in restore:
            await self._obey(order)
        return True

    async def call(
        self, device: str, member: str, verb: str, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        while inputs.unnoted:
            await self._note("input", inputs.unnoted.popitem()[1])
        if (place := present.get()) is None or (device, member) in _OWN:
            return await self._link.call(device, member, verb, args, kwargs)
        outcome: dict[str, Any] = {"key": [place.path, device, member, verb, args, kwargs]}
        if self._history.calls and (earlier := await self._recall(outcome)):
            return (
                thaw(earlier["result"]) if "result" in earlier else await place.fail_again(earlier)
            )
        if self._to_start and verb != "get":
            await self._catch_up()
        try:
            if device in self._pumps and member in ("dispense", "start"):
                result = await self._dose(place, device, member, args, kwargs, outcome)
            else:
                result = await self._link.call(device, member, verb, args, kwargs)
        except BaseException as error:
            place.keep(outcome | failure(error))
            raise
        outcome["result"] = result
        place.keep(outcome, vital=verb != "get")
        return result

    @asynccontextmanager
    async def stream(
        self, device: str, member: str, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> AsyncGenerator[AsyncIterable[Any]]:
        if (place := present.get()) is None or (device, member) in _OWN:
            await self._catch_up()
            async with self._link.stream(device, member, args, kwargs) as items:
                yield items
            return
        outcome: dict[str, Any] = {"key": [place.path, device, member, "stream", args, kwargs]}
        earlier = await self._recall(outcome) if self._history.calls else None
        scope, own = trio.CancelScope(), True
        token = present.set(block := place.block(scope if earlier and "error" in earlier else None))
        try:
            if earlier:
                if "items" in earlier:
                    with scope:
                        yield _Repeat(earlier, block)
                if block.doomed or "items" not in earlier:
                    await place.fail_again(earlier)
                return
            async with self._link.stream(device, member, args, kwargs) as items:
                try:
                    yield _Tap(items, outcome, block)
                except Exception:
                    own = False
                    raise
        except StrettoError as error:
            outcome |= failure(error) if own else {}
            raise
        finally:
            present.reset(token)
            for inner in (*block.outcomes, *([] if earlier else [outcome])):
                place.keep(inner, vital=inner.get("key", "    ")[3] != "get")
            place.whole &= block.whole

    async def _catch_up(self) -> None:
        """The protocol is back where it was: starts again what was running there."""
        async with self._starting if self._to_start else nullcontext():
            while self._to_start:
                await self._obey(self._to_start[0])
                del self._to_start[0]

    async def _recall(self, outcome: dict[str, Any]) -> dict[str, Any] | None:
        calls, key = self._history.calls, fingerprint(outcome["key"])
        await trio.lowlevel.checkpoint()
        if key not in calls:
            return None
        earlier = calls[key].popleft()
        if not calls[key]:
            del calls[key]
        return earlier

    async def _dose(
        self,
        place: Place,
        pump: str,
        member: str,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        outcome: dict[str, Any],
    ) -> Any:
        """While any earlier dose of the pump is unaccounted for, this may be that one."""
        history, volume = self._history, None
        if member == "dispense" and (given := [*args, *kwargs.values()]):
            volume = _microlitres(given[0])
        owed = [dose for dose in history.doses.values() if dose.pump == pump]
        same = [dose for dose in owed if (dose.place, dose.volume) == (place.path, volume)]
        if owed:
            dose = history.doses.pop((same or owed)[0].id)
            if not same or dose.answer is None:
                call = Order(
                    pump, member, "command", dict.fromkeys("v", args[0]) if args else kwargs
                )
                dose.answer = await decide(self._ask, dose, instead=call)
        else:
            dose = Given(history.next_dose, place.path, pump, volume, answer="again")
            history.next_dose += 1
        outcome["dose"] = dose.id
        before = 0.0 if dose.answer == "again" else dose.gone
        if dose.answer == "skip":
            # It may have moved to another place, whose step will account for it.
            await self._note_dose(dose, place, volume, "skipped dose")
            return None if member == "start" else Quantity(before, "uL")
        if dose.answer != "again":
            args, kwargs = (f"{dose.answer:.9g} uL",), {}
        await self._note_dose(dose, place, volume, "dose")
        result = await self._link.call(pump, member, "command", args, kwargs)
        return result + Quantity(before, "uL") if before else result

    async def _note_dose(self, dose: Given, place: Place, volume: float | None, kind: str) -> None:
        # The gate syncs the journal, with this in it, before the command is sent.
        about = {"id": dose.id, "place": place.path, "pump": dose.pump, "volume": volume}
        await self._note(kind, about | {"afresh": dose.answer == "again"})

    async def _note(self, kind: str, data: dict[str, Any]) -> None:
        await self._link.call("journal", "note", "command", (kind, data), {})

    async def _ask(self, question: str) -> str:
        return await self._link.call("journal", "ask", "command", (question,), {})

    async def _obey(self, order: Order) -> None:
        device, call = order.device, self._link.call
        if order.verb != "set":
            return await call(device, order.member, order.verb, (), order.arguments)
        if order.member == "position" and await call(device, "state", "get", (), {}) == "unhomed":
            await call(device, "home", "command", (), {})
        await call(device, order.member, "set", tuple(order.arguments.values()), {})


class _Tap:
    """A stream's items, kept as they pass."""

    def __init__(self, items: AsyncIterable[Any], outcome: dict[str, Any], block: Place) -> None:
        self._items, self._outcome, self._block = aiter(items), outcome, block
        outcome["items"] = []

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        try:
            item = await anext(self._items)
        except StopAsyncIteration:
            self._outcome["ended"] = True
            raise
        if len(self._outcome["items"]) < KEPT:
            self._outcome["items"].append(item)
        else:
            self._block.whole = False
        return item


class _Repeat:
    """The items that a stream had given."""

    def __init__(self, earlier: dict[str, Any], block: Place) -> None:
        self._items, self._ended, self._block = (
            thaw(earlier["items"])[::-1],
            "ended" in earlier,
            block,
        )

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        await trio.lowlevel.checkpoint()
        if self._items:
            return self._items.pop()
        if self._ended:
            raise StopAsyncIteration
        await self._block.fail_again({})


def _microlitres(amount: Any) -> float | None:
    try:
        return magnitude(amount, "uL")
    except StrettoError:  # which the pump will say, with its name
        return None
