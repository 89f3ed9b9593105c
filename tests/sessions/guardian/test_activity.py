"""The guardian spares a program that blocks only while nothing can be running."""

from contextlib import asynccontextmanager

import pytest
import trio
from stretto.devices import Device, Laser, LimitError, Setting, open_rack
from stretto.sessions.guardian.activity import Activity


class Lamp(Laser):
    def __init__(self, log):
        super().__init__()
        self.log = log
        self.power = Setting(unit="mW", value=9.0, limits=(0, 5))

    async def _switch(self, on):
        self.log.append("on" if on else "off")


class Supply(Device):
    def __init__(self):
        super().__init__()
        self.voltage = Setting(write=trio.sleep, unit="V", value=0.0)

    async def make_safe(self):
        pass


@asynccontextmanager
async def watched(device, log):
    async with open_rack({"device": device}) as rack:
        with rack.events.listening(Activity(rack.gate, [device], log.append).hear):
            yield rack


async def test_a_laser_runs_from_before_its_start_until_it_is_off():
    log = []
    async with watched(laser := Lamp(log), log):
        with pytest.raises(LimitError):
            await laser.on()
        assert log == [False, True, False]
        log.clear()
        await laser.power.set("1 mW")
        await laser.on()
        await laser.off()
        assert log == [True, "on", "off", False]


async def test_a_device_in_no_family_runs_from_its_first_set_until_it_is_made_safe():
    log = []
    async with watched(supply := Supply(), log) as rack:
        await supply.voltage.get()
        assert log == [False]
        await supply.voltage.set("1 mV")
        assert log == [False, True]
        await rack.secure(supply)
        assert log == [False, True, False]
