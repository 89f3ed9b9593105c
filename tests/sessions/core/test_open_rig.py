import functools
import inspect
import sqlite3

import pytest
import trio
from stretto.acquisition.runs import journal, open_run
from stretto.devices import DeviceError, LimitError, StrettoError
from stretto.sessions import open_rig


@pytest.fixture
def opened(tmp_path):
    path = tmp_path / "rig.toml"
    path.write_text(
        '[laser]\ndriver = "simulated-laser"\nlimits.power = ["0 mW", "40 mW"]\n'
        '["pump 2"]\ndriver = "simulated-pump"\nbudget = "5 uL"\n'
    )
    return lambda: open_rig(path, out=tmp_path / "run")


@pytest.fixture
def commands(tmp_path):
    def commands():
        events = open_run(tmp_path / "run").events
        return [(e["source"], e["data"]["caller"]) for e in events if e["kind"] == "command"]

    return commands


async def test_an_error_keeps_its_type_and_leaves_a_safe_rig_and_a_journal(
    opened, commands, tmp_path
):
    with pytest.raises(LimitError, match="0 mW to 40 mW"):
        async with opened() as rig:
            await rig.laser.on()
            await rig["pump 2"].start()
            await rig.laser.power.set(rig.laser.power.limits[1] + "1 mW")
    assert commands()[2:] == [("laser.off", "undo"), ("pump 2.stop", "undo")]
    run = open_run(tmp_path / "run")
    assert (run.outcome, run.metadata["rig"]["tables"]["pump 2"]["budget"]) == ("failed", "5 uL")


async def test_a_cancelled_block_is_journalled_as_interrupted(opened, commands, tmp_path):
    with trio.CancelScope() as scope:
        async with opened() as rig:
            await rig.laser.on()
            scope.cancel()
            await trio.sleep_forever()
    assert commands()[-1] == ("laser.off", "undo")
    assert open_run(tmp_path / "run").outcome == "interrupted"


async def test_a_spent_budget_ends_a_block_that_would_wait_for_ever(opened):
    with pytest.raises(DeviceError, match="budget of 5 µL is spent"):
        async with opened() as rig:
            await rig["pump 2"].rate.set("6 mL/min")
            await rig["pump 2"].start()
            await trio.sleep_forever()


async def test_a_journal_that_runs_out_of_room_stops_the_protocol(opened, monkeypatch):
    def full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    with pytest.raises(StrettoError, match="disk is full"):
        async with opened() as rig:
            await rig.laser.on()
            monkeypatch.setattr(journal, "insert", full)
            await rig.laser.power.set("1 mW")
            await trio.sleep_forever()


async def test_misspelt_and_assigned_names_are_refused(opened):
    async with opened() as rig:
        with pytest.raises(StrettoError, match="Did you mean 'laser'"):
            rig.lazer  # noqa: B018
        with pytest.raises(StrettoError, match="Did you mean 'power'"):
            rig.laser.pwr  # noqa: B018
        with pytest.raises(StrettoError, match="cannot be assigned"):
            rig.laser.power = "1 mW"
        assert not hasattr(rig, "counter")


async def test_a_parameter_does_not_pass_for_its_value(opened):
    async with opened() as rig:
        state, power = rig.laser.state, rig.laser.power
        for mistake in (lambda: state != "on", lambda: not state, lambda: power("1 mW")):
            with pytest.raises(StrettoError, match=r"write `await rig\.laser\.\w+\.get\(\)`"):
                mistake()
        with pytest.raises(StrettoError, match=r"or `await rig\.laser\.power\.set"):
            await power
        assert power in [state, power] and {power: 1}[power]


async def dropped(rig):
    rig.laser.power.set("1 mW")  # missed
    await rig.laser.on()


async def kept(rig):
    receipt = rig.laser.power.set("1 mW")  # missed
    await rig.laser.on()
    return receipt


async def kept_through_a_wait(rig):
    receipt = rig.laser.off()  # missed
    await trio.sleep_forever()
    await receipt


async def last_line(rig):
    return rig.laser.on()  # missed


async def used_as_a_value(rig):
    if rig.laser.power.get() > "1 mW":  # missed
        await rig.laser.on()


async def in_a_plain_function(rig):
    def dim():
        rig.laser.power.set("1 mW")  # missed

    dim()
    await rig.laser.on()


async def with_the_error_swallowed(rig):
    rig.laser.power.set("1 mW")  # missed
    for _ in range(2):
        try:
            await rig.laser.on()
        except StrettoError:
            continue


@pytest.mark.parametrize(
    "protocol",
    [
        dropped,
        kept,
        kept_through_a_wait,
        last_line,
        used_as_a_value,
        in_a_plain_function,
        with_the_error_swallowed,
    ],
)
async def test_a_missing_await_names_its_line_before_anything_else_acts(opened, commands, protocol):
    lines, first = inspect.getsourcelines(protocol)
    line = first + next(i for i, text in enumerate(lines) if "# missed" in text)
    with pytest.raises(StrettoError, match=rf"test_open_rig\.py, line {line}: .*needs `await`"):
        async with opened() as rig:
            _result = await protocol(rig)
    assert commands() == []


async def test_calls_can_be_started_as_tasks_or_awaited_a_line_later(opened, commands):
    async with opened() as rig:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(rig.laser.on)
            nursery.start_soon(functools.partial(rig.laser.power.set, "2 mW"))
            nursery.start_soon(lambda: rig["pump 2"].stop())
        reading = rig.laser.power.get()
        assert await reading == "2 mW"
    assert {("laser.on", "protocol"), ("pump 2.stop", "protocol")} <= set(commands())
