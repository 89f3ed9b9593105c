"""The suite must fail bad drivers. Each of these is a sound one with a single flaw."""

from contextlib import suppress

import pytest
import trio
from stretto.devices import Device, Laser, Setting, StrettoError, command
from stretto.devices.testing import CONFORMANCE, LINE_FAULTS, FakeInstrument, Subject
from stretto.devices.transports import NoReply, Refused, SerialLine

CHECKS = {check.__name__: check for check in CONFORMANCE + LINE_FAULTS}


class FakeLamp(FakeInstrument):
    def __init__(self):
        super().__init__(level=5, on=0)

    @property
    def active(self):
        return bool(self.held["on"])

    def answer(self, request):
        word, _, value = request.partition(" ")
        if word == "id?":
            return f"LAMP {self.serial}"
        if word in self.held and value.isdigit():
            self.held[word] = int(value)
            return "OK"
        return str(self.held.get(word[:-1], "ERR")) if word.endswith("?") else "ERR"


class Lamp(Laser):
    def __init__(self, port):
        super().__init__()
        self.line = SerialLine(port, probe=("id?", "LAMP"), ack="OK", refusal="ERR")
        self.power = self.line.setting("level?", "level {:.0f}", unit="mW", limits=(0, 99))

    async def connect(self):
        self.identity = await self.line.open(lambda: self.line.query("id?"))
        self.enter("on" if await self.line.flag("on?") else "off")

    async def close(self):
        await self.line.close()

    async def _switch(self, on):
        async with self.line.together() if on else self.line.stopping():
            await self.line.command(f"on {on:d}", repeat=not on)
            if await self.line.flag("on?") != on:
                raise Refused("it did not switch")


class NeverOff(Lamp):
    async def make_safe(self):
        self.enter("off")


class Resets(Lamp):
    async def connect(self):
        await super().connect()
        await self.line.command("level 0")


class AssumesOff(Lamp):
    async def connect(self):
        await super().connect()
        self.enter("off")


class WrongUnit(Lamp):
    def __init__(self, port):
        super().__init__(port)
        self.power = self.line.setting("level?", "level {:.0f}", unit="mA")


class Hopeful(Lamp):
    async def _switch(self, on):
        await self.line.send(f"on {on:d}", repeat=True)


class Queues(Lamp):
    async def _switch(self, on):
        await self.line.command(f"on {on:d}", repeat=True)


class FinishesHalves(Lamp):
    def __init__(self, port):
        super().__init__(port)
        self.line.spoiler = ""


class Swallows(Lamp):
    async def _switch(self, on):
        with suppress(NoReply):
            await super()._switch(on)


class StartsOver(Lamp):
    async def _switch(self, on):
        try:
            await super()._switch(on)
        except NoReply:
            await super()._switch(False)
            await super()._switch(on)


class Trusting(Lamp):
    async def connect(self):
        await super().connect()
        await self.line.open(self.anything)

    async def anything(self):
        return "a lamp"


class LightsLater(Lamp):
    @command(undo="off")
    async def on(self):
        with trio.CancelScope(shield=True):
            await trio.sleep(0.5)
            await self._switch(True)
        self.enter("on")


def subject(driver):
    return Subject(driver, FakeLamp, values={"power": ("10 mW", "20 mW")})


@pytest.mark.parametrize("check", CHECKS.values())
def test_a_sound_driver_passes(check):
    check(subject(Lamp))


@pytest.mark.parametrize(
    ("driver", "name"),
    [
        (NeverOff, "has_a_safe_state"),
        (NeverOff, "can_be_cancelled_at_every_await"),
        (Resets, "connecting_changes_nothing"),
        (AssumesOff, "a_fresh_connection_finds_it_running_and_stops_it"),
        (WrongUnit, "has_its_familys_parameters_and_units"),
        (Swallows, "a_stop_that_is_not_confirmed_is_an_error"),
        (Hopeful, "survives_ignored_requests"),
        (Queues, "a_stop_goes_ahead_of_queued_queries"),
        (FinishesHalves, "half_a_command_is_cleared_and_not_carried_out"),
        (StartsOver, "survives_late_replies"),
        (Trusting, "refuses_another_instrument_on_its_port"),
        (LightsLater, "a_stop_at_every_await_has_the_last_word"),
    ],
)
def test_a_flawed_driver_fails(driver, name):
    with pytest.raises((AssertionError, StrettoError)):
        CHECKS[name](subject(driver))


class Heater(Device):
    def __init__(self):
        super().__init__()
        self.duty = Setting(unit="%", value=0, limits=(0, 100))


def test_an_output_with_no_safe_state_fails():
    """pymeasure 426."""
    with pytest.raises(AssertionError, match=r"\(duty\) and has no safe state"):
        CHECKS["has_a_safe_state"](Subject(Heater))
    CHECKS["has_a_safe_state"](Subject(Heater, harmless=True))
