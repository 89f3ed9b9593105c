import pytest
import trio
from stretto.devices import DeviceError
from stretto.devices.simulated import Artefacts, SimulatedBench, SimulatedLaser


class SlowLaser(SimulatedLaser):
    """Takes a new power at once, and is slow to say so."""

    async def _set(self, level):
        await super()._set(level)
        await trio.sleep(0.05)


async def test_every_frame_of_changing_or_missing_light_is_stamped(open_bench, until):
    bench = SimulatedBench(artefacts=Artefacts(flicker=0, drift=0, specks=0))
    async with open_bench(laser=SlowLaser(), bench=bench) as rig:
        with rig.ring.reader("test", quota=rig.ring.slots - 8) as reader:
            await rig.camera.start()
            seen = []

            async def watch(stamp):
                def arrived():
                    if lease := reader.take(timeout=0):
                        with lease:
                            for i, info in enumerate(lease.infos):
                                seen.append((info.disturbance, lease[i][:-1].mean()))
                        return seen[-1][0] == stamp

                await until(arrived)

            await watch("laser off")
            await rig.laser.on()
            await watch("")
            await rig.laser.power.set("12.5 mW")
            await until(lambda: not rig.ring.disturbance)
            await watch("")
            await rig.laser.off()
            await watch("laser off")
    stretches = []
    for stamp, mean in seen:
        if not stretches or stretches[-1][0] != stamp:
            stretches.append((stamp, []))
        stretches[-1][1].append(mean)
    stamps, means = zip(*stretches, strict=True)
    assert stamps == ("laser off", "", "change of laser.power", "", "laser off")
    assert means[1] == pytest.approx([means[1][0]] * len(means[1]), rel=0.002)
    assert means[3] == pytest.approx([means[1][0] / 2] * len(means[3]), rel=0.002)


async def test_a_command_that_changes_nothing_stamps_nothing(open_bench, until):
    async with open_bench() as rig:
        await rig.laser.on()
        await until(lambda: not rig.ring.disturbance)
        await rig.laser.power.set("25 mW")
        await rig.laser.on()
        assert not rig.ring.disturbance


async def test_a_failed_command_is_stamped_only_while_it_lasts(open_bench, until):
    async with open_bench() as rig:
        await rig.laser.on()
        await until(lambda: not rig.ring.disturbance)
        await rig.bench.inject("laser", "fails")
        with pytest.raises(DeviceError):
            await rig.laser.power.set("5 mW")
        assert rig.ring.disturbance == "change of laser.power"
        await rig.bench.inject("laser", "none")
        with trio.fail_after(8):
            await until(lambda: not rig.ring.disturbance)
