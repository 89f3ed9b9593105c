import re
import subprocess
import sys
from binascii import crc_hqx
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import pytest
import trio
from stretto.devices import DeviceError, LimitError, StateError, UnsafeError, open_rack
from stretto.devices.drivers.ne1000 import NE1000
from stretto.devices.testing import CONFORMANCE, LINE_FAULTS, FakeInstrument, Subject

PER_SECOND = {"UM": 1 / 60, "UH": 1 / 3600, "MM": 1000 / 60, "MH": 1000 / 3600}


def packet(text):
    crc = crc_hqx(text.encode("latin-1"), 0)
    return f"\x02{len(text) + 4:c}{text}{crc >> 8:c}{crc & 255:c}\x03"


def digits(number):
    return f"{number:.3f}"[:5]


class FakeNE1000(FakeInstrument):
    """Just switched on, and set up by somebody else: to withdraw, twice, with another syringe."""

    reply_end = ""
    unsolicited = "\x0207S\x03"

    def __init__(self):
        first = {"FUN": "RAT", "RAT": "3.000MH", "DIR": "WDR", "VOL": 2.0}
        phases = {1: first, 2: dict(first), 3: {"FUN": "STP"}}
        super().__init__(DIA=26.59, unit="ML", PF=1, SAF=0, PHN=1, phases=phases, status="S")
        self.alarm, self.done = "R", []
        self.counts, self.pumped = {"INF": 0.0, "WDR": 0.0}, {"INF": 0.0, "WDR": 0.0}
        self.left = self.then = self.fed = 0
        self.speed, self.takes_unit_while_pumping, self.deaf_to = 1, True, "nothing"

    @property
    def active(self):
        self.catch_up()
        return self.held["status"] in "IW"

    @property
    def phase(self):
        return self.held["phases"].setdefault(self.held["PHN"], {"FUN": "STP"})

    def catch_up(self):
        held, now = self.held, trio.current_time()
        until = min(now, self.fed + held["SAF"]) if held["SAF"] else now
        if held["status"] in "IW":
            flow = float(self.phase["RAT"][:-2]) * PER_SECOND[self.phase["RAT"][-2:]]
            moved = min(self.left, flow * self.speed * max(0, until - self.then))
            self.left -= moved
            self.counts[self.phase["DIR"]] += moved
            self.pumped[self.phase["DIR"]] += moved
            if not self.left:
                self.begin(held["PHN"] + 1)
        if until < now and self.then <= until:
            self.alarm, held["status"] = "T", "S"
        self.then = now

    def begin(self, number):
        self.held["PHN"] = number
        if self.phase["FUN"] == "STP":
            self.held.update(PHN=1, status="S")
        else:
            scale = 1000 if self.held["unit"] == "ML" else 1
            self.left = self.phase["VOL"] * scale or float("inf")
            self.held["status"] = self.phase["DIR"][0]

    def stall(self, aloud=True):
        self.catch_up()
        self.alarm, self.held["status"] = "S", "P"
        if aloud:
            self.say(packet("00A?S"))

    def split(self, buffer):
        if (start := buffer.find(2)) >= 0 and (self.held["SAF"] or b"\r" not in buffer[:start]):
            end = start + 1 + (buffer[start + 1 : start + 2] or b"\xff")[0]
            return (buffer[start:end], buffer[end:]) if len(buffer) >= end else None
        return super().split(buffer)

    def answer(self, request):
        self.catch_up()
        if request[:1] == "\x02":
            if request != packet(request := request[2:-3]):
                return self.framed(self.held["status"] + "?COM")
        elif self.held["SAF"]:
            return None
        address, name, value = re.fullmatch(r"(?s)(\d*)(.{0,3})(.*)", request).groups()
        if int(address or 0):
            return None
        self.fed = trio.current_time()
        if self.alarm:
            alarm, self.alarm = self.alarm, ""
            return self.framed(f"A?{alarm}")
        self.done.append(name + value)
        data = "" if value and name == self.deaf_to else self.obey(name, value)
        return self.framed(self.held["status"] + (data or ""))

    def framed(self, text):
        return packet(f"00{text}") if self.held["SAF"] else f"\x0200{text}\x03"

    def obey(self, name, value):
        held, phase, busy = self.held, self.phase, self.held["status"] in "IW"
        number = re.fullmatch(r"(?=(?:\.?\d){1,4}\.?(?:[A-Z]|$))(\d*\.?\d{0,3})([UM][MH])?", value)
        match name, value:
            case "", "":
                pass
            case "VER", "":
                return f"NE1000V3.{self.serial}"
            case "DIS", "":
                scale = 1000 if held["unit"] == "ML" else 1
                return (
                    "I{}W{}".format(*(digits(v / scale) for v in self.counts.values()))
                    + held["unit"]
                )
            case "RUN", "" if held["status"] == "P":
                held["status"] = phase["DIR"][0]
            case "RUN", "" if not busy:
                self.begin(1)
            case "STP", "" if self.deaf_to == "STP":
                pass
            case "STP", "" if held["status"] != "S":
                held.update({"status": "P"} if busy else {"status": "S", "PHN": 1})
            case "SAF", "":
                return str(held["SAF"])
            case "SAF", _ if value.isdigit():
                held["SAF"] = int(value)
            case "DIA", "":
                return digits(held["DIA"])
            case "RAT" | "DIR" | "VOL", _ if phase["FUN"] != "RAT":
                return "?NA"
            case "RAT" | "DIR", "":
                return phase[name]
            case "VOL", "":
                return digits(phase["VOL"]) + held["unit"]
            case "RAT", _ if number:
                unit = number[2] or phase["RAT"][-2:]
                if (
                    busy
                    and number[2]
                    and not (self.takes_unit_while_pumping and unit in phase["RAT"])
                ):
                    return "?NA"
                if float(number[1]) * PER_SECOND[unit] > 0.67 * held["DIA"] ** 2:
                    return "?OOR"
                phase["RAT"] = digits(float(number[1])) + unit
            case "STP" | "RUN" | "DIA" | "DIR" | "VOL" | "CLD" | "PHN" | "FUN", _ if busy:
                return "?NA"
            case "STP", "":
                return "?NA"
            case "DIA", _ if number:
                held.update(DIA=float(value), unit="UL" if float(value) <= 14 else "ML")
            case "VOL", "UL" | "ML":
                held["unit"] = value
            case "VOL", _ if number:
                phase["VOL"] = float(value)
            case ("DIR", "INF" | "WDR") | ("FUN", "RAT" | "STP"):
                phase[name] = value
                for key, default in {"RAT": "0.000MH", "DIR": "INF", "VOL": 0.0}.items():
                    phase.setdefault(key, default)
            case "CLD", "INF" | "WDR":
                self.counts[value] = 0.0
            case "PHN", _ if value.isdigit():
                held["PHN"] = int(value)
            case "PF0", "":
                held["PF"] = 0
            case _:
                return "?"


@asynccontextmanager
async def pumping(fake=None, pty=False, **keys):
    fake = fake or FakeNE1000()
    async with fake.plugged(pty=pty) as port:
        pump = NE1000(port, **{"diameter": "14.5 mm", **keys})
        async with open_rack({"pump": pump}):
            await pump.rate.set("60 uL/min")
            yield pump, fake


@pytest.mark.parametrize("check", CONFORMANCE + LINE_FAULTS)
def test_it_conforms(check):
    rates = {"rate": ("50 uL/min", "80 uL/min")}
    check(Subject(lambda port: NE1000(port, "14.5 mm"), FakeNE1000, values=rates))


async def test_a_dose_over_a_pty_is_measured_out_by_the_pump_in_safe_mode():
    assert packet("SAF0").encode() == bytes.fromhex("02 08 53 41 46 30 55 43 03")
    assert packet("00I").encode("latin-1") == bytes.fromhex("02 07 30 30 49 19 DD 03")
    async with pumping(pty=True) as (pump, fake):
        await pump.rate.set("6 mL/min")
        assert await pump.dispense("12.5 uL") == "12.5 uL"
        assert fake.pumped == {"INF": pytest.approx(12.5), "WDR": 0}
        assert bytes.fromhex("02 08 30 52 55 4E 44 07 03").decode() in fake.heard
        assert (fake.held["SAF"], fake.held["DIA"], fake.held["PF"]) == (0, 14.5, 0)


async def test_a_reply_whose_crc_holds_an_etx_is_read_whole(autojump_clock):
    rates = [r for r in range(1000, 4000) if "\x03" in packet(f"00I{r}.UM")[-3:-1]]
    async with pumping() as (pump, _):
        await pump.start()
        for rate in rates[:5]:
            await pump.rate.set(f"{rate} uL/min")
            assert await pump.rate.get() == f"{rate} uL/min"
    assert rates


@pytest.mark.parametrize("volume", ["0.0004 uL", "0.0125 uL", "5 mL"])
async def test_a_dose_that_would_round_badly_or_overdraw_is_not_sent(volume, autojump_clock):
    async with pumping() as (pump, fake):
        heard = len(fake.heard)
        with pytest.raises(LimitError):
            await pump.dispense(volume)
        assert len(fake.heard) == heard


@pytest.mark.parametrize(("volume", "rate"), [(0.4, 0.0123), (1234.4, 900), (12_340, 20_000)])
async def test_units_are_chosen_to_keep_the_digits(volume, rate, autojump_clock):
    async with pumping(diameter="26.59 mm") as (pump, fake):
        await pump.rate.set(f"{rate} uL/min")
        assert float(await pump.rate.get()) == pytest.approx(rate, rel=1e-3)
        fake.speed = 1e4
        given = await pump.dispense(f"{volume} uL")
        assert fake.pumped["INF"] == pytest.approx(float(given)) == pytest.approx(volume, rel=1e-3)


async def test_the_default_budget_is_a_short_syringe_and_stops_the_pump(autojump_clock):
    async with pumping() as (pump, fake):
        assert await pump.remaining.get() == "4.95 mL"
        await pump.rate.set("6 mL/min")
        await pump.start()
        await trio.sleep(60)
        assert not fake.active
        assert fake.pumped["INF"] == pytest.approx(4950)
        assert "budget" in pump.fault
    with pytest.raises(LimitError, match="no syringe"):
        NE1000("COM1", "14.5 mm", budget="5 L")


async def test_a_dose_of_the_whole_budget_is_not_cut_short(autojump_clock):
    async with pumping(budget="10 uL", direction="withdraw") as (pump, fake):
        fake.delay = 0.02
        assert await pump.dispense("10 uL") == "10 uL"
        assert (fake.pumped["WDR"], pump.fault) == (pytest.approx(10), "")


@pytest.mark.parametrize("volume", [0.01, 20])
@pytest.mark.parametrize("fault", ["missing", "late", "garbled", "truncated"])
async def test_a_start_whose_reply_is_lost_is_not_sent_again(fault, volume, autojump_clock):
    async with pumping() as (pump, fake):
        fake.fault(fault, on="RUN")
        with suppress(DeviceError):
            await pump.dispense(f"{volume} uL")
        assert fake.done.count("RUN") == 1
        assert float(await pump.delivered.get()) == pytest.approx(fake.pumped["INF"], abs=0.01)
        assert fake.pumped["INF"] == pytest.approx(volume) or fault == "late"


async def test_a_start_that_never_arrived_is_an_error(autojump_clock):
    async with pumping() as (pump, fake):
        fake.fault("ignored", on="RUN")
        with pytest.raises(DeviceError, match="RUN"):
            await pump.dispense("5 uL")
        assert (await pump.delivered.get(), await pump.state.get()) == ("0 uL", "stopped")
        assert fake.held["SAF"] == 0


@pytest.mark.parametrize("setting", ["VOL", "DIR"])
async def test_a_pump_that_ignores_part_of_its_program_is_not_started(setting, autojump_clock):
    async with pumping() as (pump, fake):
        fake.deaf_to = setting
        with pytest.raises(DeviceError):
            await pump.dispense("5 uL")
        assert "RUN" not in fake.done


class BasicNE1000(FakeNE1000):
    """Knows no packets, no programs, no counters and no choice of unit."""

    split = FakeInstrument.split

    def __init__(self):
        super().__init__()
        self.held["phases"][2] = {"FUN": "STP"}

    def obey(self, name, value):
        lacking = name in ("SAF", "PHN", "FUN", "PF0", "CLD", "DIS") or value in ("UL", "ML")
        return "?" if lacking else super().obey(name, value)


@pytest.mark.parametrize("delay", [0, 0.1])
async def test_a_pump_with_only_the_basic_commands_doses(delay, autojump_clock):
    (fake := BasicNE1000()).delay, events = delay, []
    async with pumping(fake) as (pump, _):
        with pump.events.listening(events.append):
            assert await pump.dispense("20 uL") == "20 uL"
        with pytest.raises(LimitError, match="1 %"):
            await pump.dispense("0.4 uL")
    assert fake.pumped["INF"] == pytest.approx(20)
    assert str(events).count("no dead-man timer") == 1
    assert "\x02" not in "".join(fake.heard)


async def test_a_pump_may_change_its_mode_only_after_it_has_replied(autojump_clock):
    async with pumping() as (pump, fake):
        fake.framed = lambda text: (
            packet(f"00{text}") if fake.heard[-1][0] == "\x02" else f"\x0200{text}\x03"
        )
        for _ in range(2):
            assert await pump.dispense("10 uL") == "10 uL"
        assert (fake.pumped["INF"], fake.held["SAF"]) == (pytest.approx(20), 0)


async def test_a_start_that_is_acknowledged_and_ignored_is_an_error(autojump_clock):
    async with pumping() as (pump, fake):
        fake.begin = lambda phase: None
        with pytest.raises(DeviceError, match="ignored the start"):
            await pump.start()


async def test_a_cancelled_dose_is_not_resumed_by_the_next(autojump_clock):
    async with pumping() as (pump, fake):
        fake.speed = 0.9
        with trio.move_on_after(10):
            await pump.dispense("50 uL")
        assert await pump.delivered.get() == "9 uL"
        await pump.dispense("2 uL")
        assert fake.pumped["INF"] == pytest.approx(11)


@pytest.mark.parametrize(
    ("mishap", "words"),
    [
        (FakeNE1000.stall, "stalled"),
        (lambda fake: fake.stall(aloud=False), "stalled"),
        (lambda fake: fake.active and fake.held.update(status="P"), "paused"),
        (lambda fake: fake.active and fake.held.update(status="S"), "after 3.* of 50"),
        (lambda fake: fake.active and vars(fake).update(alarm="R"), "power"),
    ],
)
async def test_a_dose_that_ends_early_is_a_fault(mishap, words, autojump_clock):
    async def later():
        await trio.sleep(3.05)
        mishap(fake)

    async with pumping() as (pump, fake), trio.open_nursery() as nursery:
        nursery.start_soon(later)
        with pytest.raises(DeviceError, match=words):
            await pump.dispense("50 uL")
        assert float(await pump.delivered.get()) == pytest.approx(3.05, abs=0.2)
        assert (fake.held["status"], fake.held["SAF"]) == ("S", 0)


async def test_a_stall_that_another_call_draws_is_still_a_fault(autojump_clock):
    async with pumping() as (pump, fake):
        await pump.start()
        fake.stall()
        assert await pump.rate.get() == "60 uL/min"
        await trio.sleep(1)
        assert "stalled" in pump.fault
        assert "stalled" in (await pump.alarms())[0]


async def test_a_dose_that_does_not_end_is_stopped(autojump_clock):
    async with pumping() as (pump, fake):
        fake.speed = 0.1
        with pytest.raises(DeviceError, match="in time"):
            await pump.dispense("5 uL")
        assert not fake.active


@pytest.mark.parametrize("takes_unit", [True, False])
async def test_the_rate_changes_while_it_pumps_but_its_unit_cannot(takes_unit, autojump_clock):
    async with pumping() as (pump, fake):
        fake.takes_unit_while_pumping = takes_unit
        await pump.start()
        await pump.rate.set("7.2 mL/h")
        await pump.start()
        with pytest.raises(LimitError, match="stop it first"):
            await pump.rate.set("0.0123 uL/min")
        with pytest.raises(LimitError, match="range"):
            await pump.rate.set("9 mL/min")
        await trio.sleep(10)
        await pump.stop()
        assert fake.pumped["INF"] == pytest.approx(20) == float(await pump.delivered.get())
        assert fake.done.count("RUN") == 1


async def test_the_dead_man_timer_stops_a_pump_whose_cable_is_pulled(autojump_clock):
    with pytest.raises(UnsafeError):
        async with pumping() as (pump, fake):
            assert fake.held["SAF"] == 0
            await pump.start()
            await trio.sleep(30)
            assert fake.active
            fake.unplug()
            await trio.sleep(6)
            assert not fake.active
            assert "stopped answering" in pump.fault


async def test_a_pump_that_ignores_stops_is_reported_and_left_to_its_timer(autojump_clock):
    async with pumping() as (pump, fake):
        await pump.start()
        fake.deaf_to = "STP"
        with pytest.raises(DeviceError, match="goes on pumping"):
            await pump.stop()
        await trio.sleep(6)
        assert not fake.active


@pytest.mark.parametrize(
    ("timer", "half"), [(0, "0RUN"), (0, "0RAT9"), (5, ""), (5, packet("0RAT9UM")[:4])]
)
async def test_a_fresh_connection_stops_it_in_either_mode(timer, half, autojump_clock):
    fake = FakeNE1000()
    fake.alarm, fake.held["SAF"] = "", timer
    fake.fed = fake.then = began = trio.current_time()
    fake.begin(1)
    async with fake.plugged(pty=False) as port:
        fake.hear(half)
        async with open_rack({"pump": (pump := NE1000(port, "14.5 mm"))}):
            assert (await pump.state.get(), fake.held["SAF"]) == ("running", timer)
        assert (fake.held["status"], fake.held["SAF"]) == ("S", 0)
        assert fake.phase["RAT"] == "3.000MH"
        assert trio.current_time() - began < 1


async def test_a_stop_during_the_loading_of_a_dose_starts_nothing(autojump_clock):
    async def stop():
        await trio.sleep(0.1)
        await pump.stop()

    async with pumping() as (pump, fake), trio.open_nursery() as nursery:
        fake.delay = 0.02
        nursery.start_soon(stop)
        with pytest.raises(StateError, match="a stop came"):
            await pump.dispense("5 uL")
        assert ("RUN" in fake.done, fake.held["SAF"]) == (False, 0)


RIG = """
[laser]
driver = "cobolt"
port = "{}"
limits.power = ["0 mW", "40 mW"]

[pump]
driver = "ne1000"
port = "{}"
diameter = "14.5 mm"

[bath]
driver = "julabo"
port = "{}"
"""
ASSAY = """
async def protocol(rig, volume: str = "200 uL") -> None:
    await rig.bath.setpoint.set("25 degC")
    print(await rig.bath.temperature.get())
    await rig.laser.power.set("10 mW")
    await rig.laser.on()
    await rig.pump.rate.set("50 uL/min")
    await rig.pump.start()
"""


async def test_a_protocol_runs_on_a_laser_a_pump_and_a_bath(
    tmp_path, cobolt_mock, julabo_simulator
):
    fake = FakeNE1000()
    async with fake.plugged() as port:
        (tmp_path / "rig.toml").write_text(RIG.format(cobolt_mock, port, julabo_simulator))
        (tmp_path / "assay.py").write_text(ASSAY)
        words = [Path(sys.executable).with_name("stretto"), "run", "assay.py", "--rig", "rig.toml"]
        done = await trio.run_process(
            words, cwd=tmp_path, check=False, capture_stdout=True, stderr=subprocess.STDOUT
        )
    output = done.stdout.decode()
    assert done.returncode == 0, output
    assert "29.45 °C" in output
    assert "standby" in output
    assert (fake.done.count("RUN"), fake.held["status"], fake.held["SAF"]) == (1, "S", 0)
    assert (fake.phase["RAT"], fake.phase["DIR"]) == ("50.00UM", "INF")


@pytest.mark.parametrize("after", [0.01, 0.05, 3.33, 9.99, 10.05, 10.1, 10.2])
async def test_a_paused_dose_goes_on_from_what_the_pump_has_counted(after, autojump_clock):
    async with pumping() as (pump, fake), trio.open_nursery() as nursery:
        fake.delay = 0.01
        await pump.rate.set("600 uL/min")
        nursery.start_soon(pump.dispense, "100 uL")
        await trio.sleep(after)
        pump.gate.stopwatch.pause()
        await pump.pause()
        await trio.sleep(60)
        assert not fake.active
        pump.gate.stopwatch.resume()
        pump.events.emit("resume", "protocol")
        await trio.sleep(20)
        assert fake.pumped["INF"] == pytest.approx(100, abs=0.02)
        assert (pump.state.value, pump.fault) == ("stopped", "")
