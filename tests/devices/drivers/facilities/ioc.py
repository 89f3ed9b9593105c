"""An EPICS server, on caproto, with the variables that inside.py expects."""

import time

from caproto import AlarmSeverity, AlarmStatus, ChannelType, SkipWrite
from caproto.server import PVGroup, pvproperty, run


def alone(**options):
    """With an alarm of its own."""
    return pvproperty(alarm_group=options["name"], **options)


class Bench(PVGroup):
    voltage = alone(name="voltage", value=1.5, units="V", lower_ctrl_limit=0, upper_ctrl_limit=10)
    pressure = alone(name="pressure", value=2.5, units="mbar", read_only=True)
    celsius = alone(name="celsius", value=21.0, units="C", read_only=True)
    bare = alone(name="bare", value=3.0)
    steps = alone(name="steps", value=4)
    gate = alone(name="gate", value="Open", enum_strings=["Closed", "Open"], dtype=ChannelType.ENUM)
    label = alone(name="label", value="top-up", dtype=ChannelType.STRING)
    trace = alone(name="trace", value=[1.0, 2.0])
    deaf = alone(name="deaf", value=1.0, units="V")
    cross = alone(name="cross", value=1.0, units="V")
    aim = alone(name="aim", value=0.0, units="mm")
    place = alone(name="place", value=0.0, units="mm", read_only=True)
    old = alone(name="old", value=1.0, timestamp=time.time() - 600)
    trouble = alone(name="trouble", value=0)

    @deaf.putter
    async def deaf(self, instance, value):
        raise SkipWrite

    @cross.putter
    async def cross(self, instance, value):
        raise ValueError("the key switch is off")

    @place.scan(period=0.02)
    async def place(self, instance, async_lib):
        await instance.write(instance.value + min(0.5, max(-0.5, self.aim.value - instance.value)))

    @trouble.putter
    async def trouble(self, instance, value):
        await self.pressure.alarm.write(
            status=AlarmStatus.HIGH if value else AlarmStatus.NO_ALARM,
            severity=AlarmSeverity(value),
        )


async def announce(async_lib):
    await async_lib.library.sleep(0.1)
    print("Ready")


if __name__ == "__main__":
    run(Bench(prefix="").pvdb, interfaces=["127.0.0.1"], startup_hook=announce)
