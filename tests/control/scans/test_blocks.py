import pytest
import trio
from stretto.control.scans import LockedError, lock, stash
from stretto.devices import InterlockError, StrettoError


async def change(rig):
    await rig.probe.x.set("5 mm")
    await rig.laser.power.set("2 mW")
    await rig.stage.move_by("10 um")


@pytest.mark.parametrize(("ending", "position"), [("end", 0), ("error", 0), ("cancel", 10)])
async def test_a_stash_restores_and_after_a_cancellation_starts_no_move(
    bench, autojump_clock, ending, position
):
    async with bench() as (rig, lab):
        await rig.laser.power.set("9 mW")
        await rig.laser.on()
        try:
            with trio.move_on_after(60):
                async with stash(rig.probe, rig.laser.power, rig.stage):
                    await change(rig)
                    await trio.sleep(100 * (ending == "cancel"))
                    if ending == "error":
                        raise KeyError
        except KeyError:
            assert ending == "error"
        assert (lab.probe.x.value, lab.laser.power.value) == (1, 9)
        assert float(await rig.stage.position.get()) == position
        assert any(event.kind == "warning" for event in lab.events) == bool(position)


async def test_a_stash_switches_nothing_on_after_a_stop(bench, autojump_clock):
    with pytest.raises(InterlockError):
        async with bench() as (rig, lab):
            await rig.heater.power.set("5 W")
            await rig.laser.power.set("9 mW")
            await rig.laser.on()
            async with stash(rig.heater, rig.probe, rig.laser, rig.stage):
                await change(rig)
                await rig.heater.power.set("1 W")
                await rig.safety.emergency_stop()
                await trio.sleep(1)
    assert (lab.heater.power.value, lab.stage.position.value, lab.probe.x.value) == (0, 10, 1)
    assert [e.data["value"] for e in lab.events if e.source == "laser.state"] == ["on", "off"]


async def test_a_lock_refuses_other_tasks_but_lets_readings_and_stops_pass(bench, autojump_clock):
    async with bench() as (rig, _), trio.open_nursery() as nursery:

        async def hold(task_status):
            async with lock(rig.laser, rig.stage.position, name="first"):
                await rig.laser.on()
                async with lock(rig.laser):
                    await rig.laser.power.set("3 mW")
                task_status.started()
                await trio.sleep(3)

        await nursery.start(hold)
        for call in (rig.laser.on, rig.stage.home, lambda: rig.laser.power.set("1 mW")):
            with pytest.raises(LockedError, match="locked by 'protocol/first'"):
                await call()
        await rig.stage.speed.set("100 um/s")
        await rig.laser.off()
        assert await rig.laser.power.get() == "3 mW"
        with pytest.raises(LockedError, match="laser is locked by 'protocol/first'"):
            async with lock(rig.probe, rig.laser.power, wait="2 s"):
                pass
        assert "probe" not in await rig.locks.held.get()
        async with lock(rig.laser, wait="1 min"):
            assert trio.current_time() == pytest.approx(3, abs=0.1)
            await rig.laser.on()


async def test_a_lock_is_not_given_while_another_task_moves_the_stage(bench, autojump_clock):
    async with bench() as (rig, _), trio.open_nursery() as nursery:
        await rig.stage.speed.set("10 um/s")
        nursery.start_soon(rig.stage.position.set, "30 um")
        await trio.sleep(1)
        with pytest.raises(LockedError, match="busy with stage"):
            async with lock(rig.stage):
                pass
        async with lock(rig.stage, wait="1 min"):
            assert await rig.stage.position.get() == "30 um"


async def test_only_settings_and_devices_can_be_kept(bench, autojump_clock):
    async with bench() as (rig, _):
        for block in (lock, stash):
            for things in ([], ["laser"], [rig.laser.on], [rig.probe.signal]):
                with pytest.raises(StrettoError, match=r"takes the rig's|cannot be set"):
                    async with block(*things):
                        pass
