import functools
import threading

import pytest
import trio
import trio.testing
from stretto.control.feedback import clip, on, when
from stretto.control.protocols import wait_until
from stretto.devices import DeviceError, LimitError, StateError, StrettoError, UnitError


def collecting(seen):
    async def collect(event, *extra):
        seen.append((event, *extra) if extra else event)

    return collect


async def test_each_kind_of_event_reaches_its_own_handler(open_toy, autojump_clock):
    confirmed, early, withdrawn, shaken, gaps = seen = [], [], [], [], []
    async with open_toy() as (rig, real):
        async with (
            on(rig, "landing", collecting(confirmed)),
            on(rig.counter, "landing", collecting(early), provisional=True),
            on(rig, "withdrawal", collecting(withdrawn)),
            on(rig, "vibration", collecting(shaken)),
            on(rig, "gap", collecting(gaps), "extra"),
        ):
            for id, state in enumerate(["provisional", "confirmed", "withdrawn"]):
                real.counter.land(id, state)
            for cause in ("darkness", "vibration"):
                real.counter.events.emit("spoiled", "counter", cause=cause, frame=7)
            for first in (0, 50):
                knock = {"first": first, "last": first + 39, "cause": "vibration"}
                real.counter.events.emit("interval", "counter", **knock)
            real.counter.events.emit("gap", "counter", first=3, last=5, cause="camera")
        real.counter.land(9)
        await trio.sleep(1)
    assert [[landing.id for landing in landings] for landings in seen[:3]] == [[1], [0], [2]]
    assert [(one.first, one.cause) for one in shaken] == [(7, "vibration"), (50, "vibration")]
    assert [(gap.first, gap.last, extra) for gap, extra in gaps] == [(3, 5, "extra")]


@pytest.mark.parametrize(
    ("options", "ids"),
    [
        ({"region": (0, 5, 20, 10)}, [0, 3]),
        ({"contrast": "3 %"}, [1, 2]),
        ({"contrast": (0.01, 0.05)}, [0, 1, 3]),
        ({"debounce": "1.5 s"}, [0, 2]),
        ({"once": True, "contrast": 0.03}, [1]),
    ],
)
async def test_filters_choose_landings(open_toy, autojump_clock, options, ids):
    seen = []
    places = [(10, 10, 0.02), (19.6, 10, -0.04), (10, 4, 0.08), (19.4, 14, 0.02)]
    async with open_toy() as (rig, real), on(rig, "landing", collecting(seen), **options) as it:
        for id, place in enumerate(places):
            real.counter.land(id, "confirmed", *place)
            await trio.sleep(1)
    assert ([landing.id for landing in seen], it.handled, it.missed) == (ids, len(ids), 0)


async def test_a_slow_handler_holds_up_no_other_and_what_it_misses_is_journalled(
    open_toy, autojump_clock
):
    quick, slow = [], []

    async def dawdle(landing):
        await trio.sleep(2)
        slow.append(landing.id)

    async with (
        open_toy() as (rig, real),
        on(rig, "landing", collecting(quick)),
        on(rig, "landing", dawdle, backlog=3) as dawdling,
    ):
        numbers = []
        for id in range(10):
            numbers.append(real.counter.land(id))
            await trio.sleep(0.01)
        assert len(quick) == 10
    assert (slow, dawdling.handled, dawdling.missed) == ([0, 7], 2, 8)
    missed = [number for report in real.events("missed") for number in report["events"]]
    assert missed == numbers[1:7] + numbers[8:]
    assert "dawdle has missed 8 events" in real.events("warning")[-1]["message"]


async def test_a_plain_handler_may_block_and_may_call_devices(open_toy):
    free = threading.Event()

    def block(landing):
        free.wait(60)
        rig.oven.power.set(f"{landing.id} W")

    async with (
        open_toy() as (rig, real),
        on(rig, "landing", block),
        on(rig, "landing", lambda _: rig.oven.knock(), once=True) as other,
    ):
        real.counter.land(3)
        await other.wait()
        assert (len(real.oven.knocks), real.oven.powers) == (1, [])
        free.set()
    assert real.oven.powers == [3]


async def test_a_handler_that_is_cut_short_leaves_nothing_on_and_starts_nothing_later(open_toy):
    over, refused = trio.Event(), []

    def dose(landing):
        rig.laser.on()
        for _ in range(2):
            try:
                rig.pump.dispense("1 mL")
            except trio.Cancelled:
                refused.append(landing.id)
        rig.stage.stop()
        trio.from_thread.run_sync(over.set)

    async with open_toy() as (rig, real):
        with trio.CancelScope() as scope:
            async with on(rig, "landing", dose):
                real.counter.land(3)
                await wait_until(rig.pump.state, equals="dispensing", timeout="60 s")
                scope.cancel()
        await over.wait()
        states = real.laser.state.value, real.pump.state.value
        assert (states, refused) == (("off", "stopped"), [3, 3])


async def test_a_handlers_failure_is_raised_from_its_block(open_toy, autojump_clock):
    async def fail(landing):
        raise KeyError("well 13")

    async with open_toy() as (rig, real):
        with pytest.raises(KeyError, match="on landing: fail"):
            async with on(rig, "landing", fail):
                real.counter.land()
                real.counter.land()
                await trio.sleep_forever()
        assert await rig.reactions.active.get() == []
    assert "well 13" in real.events("reaction failed")[0]["error"]
    assert sum(report["count"] for report in real.events("missed")) == 2


async def test_a_failure_takes_back_only_its_own_event_and_none_follows(open_toy, autojump_clock):
    seen = []

    async def handle(landing):
        seen.append(landing.id)
        await (rig.pump.start() if landing.id == 2 else rig.laser.on())
        if landing.id == 2:
            raise KeyError

    async with open_toy() as (rig, real):
        await rig.pump.rate.set("10 uL/min")
        with pytest.raises(KeyError):
            async with on(rig, "landing", handle):
                for id in range(5):
                    real.counter.land(id)
                await trio.sleep_forever()
        assert (seen, real.laser.state.value, real.pump.state.value) == ([0, 1, 2], "on", "stopped")


async def test_a_command_runs_in_its_jobs_name_and_is_taken_back_with_it(open_toy, autojump_clock):
    async with open_toy() as (rig, real):
        async with (
            rig.job("assay", keep=False),
            on(rig, "landing", rig.laser.on),
            on(rig, "landing", rig.oven.power.set, "2500 mW"),
            on(rig, "landing", functools.partial(rig.oven.knock, seconds=1)),
        ):
            real.counter.land()
            real.counter.land()
            await trio.sleep(3)
            assert real.laser.state.value == "on"
        assert real.laser.state.value == "off"
    assert real.oven.powers == [2.5, 2.5]
    assert real.oven.knocks[1] - real.oven.knocks[0] == pytest.approx(1)


async def test_a_commands_failure_is_raised_from_its_block(open_toy, autojump_clock):
    async with open_toy() as (rig, real):
        await rig.pump.rate.set("10 uL/min")
        await rig.pump.start()
        with pytest.raises(StateError, match=r"on landing: pump.dispense.*running"):
            async with on(rig, "landing", rig.pump.dispense, "1 uL"):
                real.counter.land()
                await trio.sleep_forever()


async def test_in_a_pause_only_stops_are_sent_and_a_condition_waits(open_toy, autojump_clock):
    async with (
        open_toy() as (rig, real),
        on(rig, "landing", rig.oven.power.set, "5 W") as starting,
        on(rig, "landing", rig.pump.stop) as stopping,
        when(rig.counter.rate, rig.oven.knock, above="1 /s"),
    ):
        await rig.protocol.pause()
        real.counter.land()
        real.counter.rate.update(2.0)
        await trio.sleep(10)
        assert not real.oven.knocks
        await rig.protocol.resume()
        await trio.sleep(1)
    assert (starting.missed, stopping.handled, len(real.oven.knocks)) == (1, 1, 1)
    assert not real.oven.powers


@pytest.mark.parametrize(("debounce", "rates"), [("0 s", [6, 8]), ("1.5 s", [7])])
async def test_a_condition_fires_once_each_time_it_comes_to_hold(
    open_toy, autojump_clock, debounce, rates
):
    seen = []
    async with (
        open_toy() as (rig, real),
        when(rig.counter.rate, collecting(seen), above="300 /min", debounce=debounce),
    ):
        for rate in (1.0, 6.0, 7.0, None, 8.0, float("nan"), 2.0):
            real.counter.rate.update(rate)
            await trio.sleep(1)
    assert seen == [f"{rate} Hz" for rate in rates]


async def test_a_condition_that_holds_already_fires_however_short_its_block(open_toy):
    async with open_toy() as (rig, real), when(rig.laser.state, rig.oven.knock, equals="off"):
        pass
    assert len(real.oven.knocks) == 1


async def test_an_instrument_is_asked_until_its_reading_fails(open_toy, autojump_clock):
    async with open_toy() as (rig, real):
        await rig.oven.power.set("10 W")
        band = "15 degC", "303.15 K"
        async with when(rig.oven.temperature, rig.oven.knock, outside=band, once=True) as hot:
            await hot.wait()
        assert "30 degC" < await rig.oven.temperature.get() < "30.3 degC"
        with pytest.raises(DeviceError, match="unplugged"):
            async with when(rig.oven.temperature, print, above="90 degC"):
                real.oven.broken = True
                await trio.sleep_forever()


async def test_mistakes_are_refused_before_the_first_event(open_toy, autojump_clock):
    async with open_toy() as (rig, _):
        for make, kind, words in [
            (lambda: on(rig, "landings", print), StrettoError, "'landing', 'withdrawal'"),
            (lambda: on(rig, "gap", print, contrast=0.1), StrettoError, "no region"),
            (lambda: on(rig, "landing", print, region=(0, 0, 5)), StrettoError, "left, top"),
            (lambda: on(rig, "landing", print, contrast=-0.1), StrettoError, "without a sign"),
            (lambda: on(rig, "landing", print, debounce=2), UnitError, "no unit"),
            (lambda: on(rig, "landing", lambda: None), StrettoError, "with the event"),
            (lambda: on(rig, "landing", clip), StrettoError, "takes a function"),
            (lambda: on(rig, "landing", rig.oven.power), StrettoError, "takes a function"),
            (lambda: on(rig, "landing", rig.oven.power.set, "11 W"), LimitError, "limits"),
            (lambda: on(rig, "landing", rig.pump.dispense), StrettoError, "volume"),
            (lambda: when(rig.oven.temperature, print), StrettoError, "give above="),
            (lambda: when(rig.oven.temperature, print, above="3 W"), UnitError, "wrong kind"),
            (lambda: when(rig.laser.state, print, equals="On"), StrettoError, "never 'On'"),
            (lambda: when(rig.oven.state, print, above=3), StrettoError, "not a number"),
            (lambda: when(rig.oven, print, above=3), StrettoError, "not a parameter"),
        ]:
            with pytest.raises(kind, match=words):
                async with make():
                    pass


async def test_a_reaction_without_its_block_is_an_error(open_toy, autojump_clock):
    with pytest.raises(StrettoError, match=r"test_reactions.py.*on\(.*async with"):
        async with open_toy() as (rig, _):
            on(rig, "landing", print)
            await trio.sleep(1)
