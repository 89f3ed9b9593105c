"""The operator's say in a resume: what is restored, and what becomes of each earlier dose."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import trio

from ...devices import Quantity, StrettoError, magnitude
from .checkpoint import Order
from .choices import choose, decide
from .history import Given, History
from .place import Place, handling, is_timed


class Recovery:
    """Every dose passes here, so that the journal can tell it from the others next time."""

    def __init__(self, link: Any, history: History, pumps: Collection[str]) -> None:
        self._link, self._history, self._pumps = link, history, pumps
        self.to_start: list[Order] = []
        self._starting = trio.Lock()
        history.caught_up = self.catch_up

    async def confirm_and_restore(self, preface: str) -> bool:
        """Has every question answered before the rig is touched. False if the answer is no."""
        history, restore = self._history, await self._with_homing(self._history.checkpoint.restore)
        used = {pump: Quantity(volume, "uL") for pump, volume in history.used.items() if volume}
        where = f"after the step {history.last!r}" if history.last else "from the start"
        rinsed = " A rinse has followed the fault." * history.rinsed
        question = f"{preface}{rinsed} It goes on {where}."
        # A rinse for a later fault is only declared, and would read as one that is given now.
        if acts := [str(order) for order in restore if order.member != "rinse_after_fault"]:
            question += f" First: {'; '.join(acts)}."
        if any(order.member == "home" for order in restore):
            question += " Homing ignores a stage's limits, so clear its way."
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
                self.to_start.append(order)
        alike = defaultdict[object, list[Given]](list)  # a command in a loop is one question
        for dose in history.doses.values():
            if not dose.settled:
                alike[(dose.place, dose.call) if dose.call else dose].append(dose)
        for doses in alike.values():
            decision = await decide(self._ask, doses[0], times=len(doses))
            for dose in doses:
                dose.answer = decision
        for pump in filter(self._pumps.__contains__, history.used):  # a power cut stops no pump
            if await self._link.call(pump, "state", "get", (), {}) == "running":
                await self._obey(Order(pump, "stop"))
        for pump, volume in used.items() if answer == "yes" else ():
            await self._link.call("protocol", "carry_over", "command", (pump, volume), {})
        await self._link.call("protocol", "count_steps_from", "command", (history.finished,), {})
        for order in restore:
            await self._obey(order)
        return True

    async def catch_up(self) -> None:
        """The protocol is back where it was: starts again what was running there."""
        async with self._starting:
            while self.to_start:
                await self._obey(self.to_start[0])
                del self.to_start[0]

    async def dose(
        self,
        place: Place,
        pump: str,
        member: str,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        outcome: dict[str, Any],
    ) -> Any:
        """For a pump's `dispense` or `start`."""
        amounts = [*args, *kwargs.values()]
        volume = _microlitres(amounts[0]) if member == "dispense" and amounts else None
        dose = await self._account_for(place, outcome, pump, volume)
        before = 0.0 if dose.answer == "again" else dose.gone
        if dose.answer == "skip":
            return None if member == "start" else Quantity(before, "uL")
        if dose.answer != "again":
            args, kwargs = (f"{dose.answer:.9g} uL",), {}
        result = await self._link.call(pump, member, "command", args, kwargs)
        return result + Quantity(before, "uL") if before else result

    async def allows(
        self, place: Place, outcome: dict[str, Any], command: str, call: str, reaction: str = ""
    ) -> bool:
        """For a command that may be a dose, or a reaction that sends one."""
        dose = await self._account_for(place, outcome, command, None, call, reaction)
        return dose.answer != "skip"

    async def _account_for(
        self,
        place: Place,
        outcome: dict[str, Any],
        pump: str,
        volume: float | None,
        call: str = "",
        reaction: str = "",
    ) -> Given:
        """While any earlier dose of the pump is unaccounted for, this may be that one."""
        history, known = self._history, (place.path, volume, call)
        owed = [dose for dose in history.doses.values() if dose.pump == pump]
        answered = (dose for dose in owed if dose.answer is not None)
        if dose := next((d for d in answered if (d.place, d.volume, d.call) == known), None):
            del history.doses[dose.id]
        else:
            where = history.next_dose, place.path, place.title
            dose = Given(*where, pump, volume, call, reaction, handling(), answer="again")
            history.next_dose += 1
            history.handled.add(dose.handling)
            if suspect := next((d for d in owed if not d.suspected), None):
                suspect.suspected, dose.gone = True, suspect.gone
                dose.answer = await decide(self._ask, suspect, instead=dose)
            elif not reaction:
                if place.next_step() and is_timed():  # the first time, the deadline came first
                    await trio.sleep_forever()
                place.refuse_another_course(str(dose))
        outcome["dose"] = dose.id
        about = {key: getattr(dose, key) for key in Given.NOTED}
        if dose.answer == "skip":
            await self.note("skipped dose", about | {"message": dose.account()})
        else:
            # Before a pump's command the gate syncs the journal, with this in it.
            about |= {"afresh": dose.answer == "again"}
            await self.note("dose", about, sync=bool(call))
        return dose

    async def note(self, kind: str, data: dict[str, Any], sync: bool = False) -> None:
        await self._link.call("journal", "note", "command", (kind, data, sync), {"internal": True})

    async def _ask(self, question: str) -> str:
        return await self._link.call("journal", "ask", "command", (question,), {})

    async def _with_homing(self, restore: Sequence[Order]) -> list[Order]:
        """A stage that has lost its power has lost its reference too."""
        orders: list[Order] = []
        for order in restore:
            if (order.member, order.verb) == ("position", "set"):
                state = await self._link.call(order.device, "state", "get", (), {})
                orders += [Order(order.device, "home")] * (state == "unhomed")
            orders.append(order)
        return orders

    async def _obey(self, order: Order) -> None:
        device, call = order.device, self._link.call
        if order.verb != "set":
            return await call(device, order.member, order.verb, (), order.arguments)
        await call(device, order.member, "set", tuple(order.arguments.values()), {})


def _microlitres(amount: Any) -> float | None:
    try:
        return magnitude(amount, "uL")
    except StrettoError:  # which the pump will say, with its name
        return None
