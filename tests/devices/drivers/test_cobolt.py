import importlib.util
import math
import subprocess
import sys

import pytest
import trio
from stretto.control.feedback import pid
from stretto.control.protocols import ramp
from stretto.control.scans import minimise, scan, sweep, within
from stretto.devices import DeviceError, LimitError, StateError, UnsafeError, open_rack
from stretto.devices.drivers.cobolt import Cobolt
from stretto.devices.testing import CONFORMANCE, LINE_FAULTS, FakeInstrument, Subject
from stretto.sessions.core.session import open_on

ILLEGAL = "Syntax error: illegal command"


class FakeCobolt(FakeInstrument):
    unsolicited = "OK\r\n"

    def __init__(self, model="0561-06-91-0100-100", warm_up=0.0, **held):
        found = {"p?": 0.05, "l?": 0, "@cobas?": 0, "gam?": 1, "ilk?": 0, "f?": 0}
        super().__init__(**found | held)
        self.model, self.warm_up, self.lit = model, warm_up, -math.inf
        self.echo, self.deaf = False, ()

    @property
    def active(self):
        return bool(self.held["l?"])

    def answer(self, request):
        reply = "OK" if request in self.deaf else self.obey(request)
        return f"{request}\r\n{reply}" if self.echo else reply

    def obey(self, request):
        held = self.held
        match request.split(" "):
            case ["sn?"]:
                return self.serial
            case ["glm?"]:
                return self.model
            case ["gmlp?"]:
                return "600.000000"
            case ["p?"]:
                return f"{held['p?']:.4f}"
            case ["pa?"]:
                return f"{held['p?'] * (self.active and trio.current_time() >= self.lit):.4f}"
            case [query] if query in held:
                return str(held[query])
            case ["p", watts] if watts.replace(".", "").isdigit():
                if float(watts) > 0.6:
                    return "Syntax error: Value is out of range."
                held["p?"] = float(watts)
            case ["l1"] if held["@cobas?"]:
                return "Syntax error: not allowed in autostart mode."
            case ["l1" | "@cob1"]:
                held["l?"], self.lit = 1, trio.current_time() + self.warm_up
            case ["l0"]:
                held["l?"] = 0
            case ["cp"]:
                held["gam?"] = 1
            case ["cf"]:
                held["f?"] = 0
            case _:
                return ILLEGAL
        return "OK"


class NewerCobolt(FakeCobolt):
    def obey(self, request):
        match request.split(" "):
            case ["LASer:CP:POWer:SETPoint?", "max"]:
                return "100.0"
            case ["LASer:CP:POWer:SETPoint?" | "LASer:POWer?" as word]:
                return f"{1000 * float(super().obey('p?' if 'CP' in word else 'pa?')):.6f}"
            case ["LASer:CP:POWer:SETPoint", milliwatts]:
                return super().obey(f"p {float(milliwatts) / 1000}")
            case ["laser:runmode?"]:
                return "ConstantPower"
            case ["p" | "p?" | "pa?" | "gam?" | "gmlp?", *_]:
                return ILLEGAL
        return super().obey(request)


VALUES = {"power": ("10 mW", "0.025 W")}


@pytest.mark.parametrize("check", CONFORMANCE + LINE_FAULTS)
def test_it_conforms(check):
    check(Subject(Cobolt, FakeCobolt, values=VALUES))


@pytest.mark.parametrize("check", CONFORMANCE)
def test_a_newer_one_with_autostart_conforms(check):
    def fake():
        return NewerCobolt("0488-06-01-0100-1100", warm_up=0.15, **{"@cobas?": 1})

    check(Subject(Cobolt, fake, values=VALUES))


@pytest.fixture
async def fake():
    async with (fake := FakeCobolt()).plugged(pty=False):
        yield fake


@pytest.fixture
async def laser(fake):
    async with open_rack({"laser": (laser := Cobolt(fake.port))}):
        yield laser


async def test_power_goes_out_in_watts_and_only_if_four_decimals_can_say_it(
    fake, laser, autojump_clock
):
    assert laser.identity == "Cobolt 0561-06-91-0100-100, serial 1234"
    await laser.power.set("25 mW")
    assert fake.heard[-2:] == ["p 0.0250", "p?"]
    with pytest.raises(LimitError, match=r"0\.24 mW would be sent as 0\.2 mW"):
        await laser.power.set("0.24 mW")
    with pytest.raises(LimitError, match="600 mW"):
        await laser.power.set("0.7 W")


async def test_a_ramp_and_a_loop_keep_to_its_steps_at_low_power(fake, autojump_clock):
    async with open_rack({"laser": Cobolt(fake.port)}) as rack, open_on(rack) as rig:
        await rig.laser.power.set("0 mW")
        await rig.laser.on()
        await ramp(rig.laser.power, "4 mW", over="3 s")
        limits = "2.04 mW", "5 mW"
        async with pid(rig.laser.output, rig.laser.power, "1 mW", ki="0.23 /s", limits=limits):
            await trio.sleep(10)
            assert await rig.laser.output.get() == "2.1 mW"


async def test_a_search_and_a_refined_scan_keep_to_its_steps(fake, autojump_clock):
    async def distance():
        return abs(float(await rig.laser.power.get()) - 1.23)

    async with open_rack({"laser": Cobolt(fake.port)}) as rack, open_on(rack) as rig:
        best = await minimise(distance, within(rig.laser.power, "0.5 mW", "3 mW"))
        assert best.at["laser.power"] == "1.2 mW"
        found = await scan(sweep(rig.laser.power, "1 mW", "1.5 mW", 2), read=distance, refine=9)
        assert found["laser.power"].values.tolist() == [1, 1.1, 1.2, 1.3, 1.4, 1.5]


async def test_a_set_that_is_acknowledged_and_ignored_is_an_error(fake, laser, autojump_clock):
    fake.deaf = ["p 0.0501"]
    with pytest.raises(DeviceError, match=r"holds 50 mW after being sent 50\.1 mW"):
        await laser.power.set("50.1 mW")


async def test_an_off_that_is_acknowledged_and_ignored_is_unsafe(fake, autojump_clock):
    fake.deaf = ["l0"]
    with pytest.raises(UnsafeError, match=r"LASER MAY STILL BE ON.*still on"):
        async with open_rack({"laser": (laser := Cobolt(fake.port))}):
            await laser.on()


async def test_autostart_is_waited_for_and_neither_changed_nor_restarted(
    fake, laser, autojump_clock
):
    fake.held["@cobas?"], fake.warm_up = 1, 90
    await laser.on()
    assert trio.current_time() >= 90
    assert await laser.output.get() == "50 mW"
    await laser.on()
    assert [word for word in fake.heard if "?" not in word] == ["~~", "@cob1"]


async def test_a_start_that_waits_for_the_key_in_vain_is_taken_back(fake, laser, autojump_clock):
    fake.held["@cobas?"], fake.warm_up = 1, math.inf
    with pytest.raises(DeviceError, match=r"in vain for light.*key"):
        await laser.on()
    assert not fake.active and laser.state.value == "off"


async def test_alarms_say_their_remedy_and_forbid_a_start(fake, laser, autojump_clock):
    fake.held |= {"ilk?": 1, "f?": 3}
    assert len(await laser.alarms()) == 2
    with pytest.raises(StateError, match=r"interlock is open: close it.*clear_fault"):
        await laser.on()
    fake.held["ilk?"] = 0
    await laser.clear_fault()
    assert await laser.alarms() == [] and not fake.starts


async def test_outside_constant_power_it_is_neither_set_nor_lit(fake, laser, autojump_clock):
    fake.held["gam?"] = 0
    for call in (laser.on, lambda: laser.power.set("1 mW")):
        with pytest.raises(StateError, match="constant_power"):
            await call()
    await laser.constant_power()
    await laser.on()
    assert fake.active


async def test_going_off_by_itself_is_a_fault_and_it_is_not_lit_again(fake, laser, autojump_clock):
    await laser.on()
    fake.held |= {"l?": 0, "f?": 1}
    await trio.sleep(5)
    assert "went off by itself; it has a temperature fault" in laser.fault
    assert fake.starts == 1


@pytest.mark.parametrize("unknown", [ILLEGAL, None, "OK"])
async def test_an_old_one_works_without_its_optional_queries(fake, unknown, autojump_clock):
    lacking = ("glm?", "gmlp?", "gam?", "@cobas?")
    fake.serial, fake.held["@cobas?"] = "A7863", 1
    fake.answer = lambda request: unknown if request in lacking else fake.obey(request)
    async with open_rack({"laser": (laser := Cobolt(fake.port))}):
        assert laser.identity == "Cobolt laser, serial A7863"
        assert trio.current_time() < 1
        await laser.on()
        began = trio.current_time()
        await laser.power.set("12 mW")
        assert (await laser.output.get(), trio.current_time()) == ("12 mW", began)


async def test_neither_slowness_nor_an_outage_passes_for_a_lacking_query(fake, autojump_clock):
    fake.held["gam?"], fake.delay = 0, 0.4
    async with open_rack({"laser": (laser := Cobolt(fake.port))}):
        fake.fault("ignored", times=2)
        with pytest.raises(StateError, match="constant_power"):
            await laser.on()


async def test_a_query_that_is_always_slower_than_the_rest_is_waited_for(
    fake, laser, autojump_clock
):
    fake.held["ilk?"], fake.lateness = 1, 0.7
    fake.fault("late", on="ilk", times=9)
    assert await laser.alarms() == ["its interlock is open: close it"]


async def test_an_echo_is_skipped(fake, laser, autojump_clock):
    fake.echo = True
    await laser.power.set("12 mW")
    assert await laser.power.get() == "12 mW"


MOCK = """
import os, pty, tty
from microscope.testsuite.mock_devices import CoboltLaserMock
laser, (near, far) = CoboltLaserMock(), pty.openpty()
tty.setraw(far)
print(os.ttyname(far), flush=True)
pending = b""
while True:
    *requests, pending = (pending + os.read(near, 256)).split(b"\\r")
    for request in requests:
        try:
            laser.handle(request)
            os.write(near, laser.read(4096))
        except (NotImplementedError, ValueError):
            os.write(near, b"Syntax error: illegal command\\r\\n")
"""


@pytest.mark.skipif(not importlib.util.find_spec("microscope"), reason="needs microscope")
def test_it_conforms_on_python_microscopes_model_of_a_jive():
    with subprocess.Popen([sys.executable, "-c", MOCK], stdout=subprocess.PIPE, text=True) as mock:
        try:
            port = mock.stdout.readline().strip()

            async def light():
                async with open_rack({"laser": (laser := Cobolt(port))}):
                    assert laser.identity == "Cobolt laser, serial 7863"
                    await laser.power.set("25 mW")
                    await laser.on()
                    assert await laser.output.get() == "25 mW"
                    await laser.off()
                    assert await laser.output.get() == "0 mW"

            trio.run(light)
            for check in CONFORMANCE:
                check(Subject(lambda: Cobolt(port), values=VALUES, virtual=False))
        finally:
            mock.kill()


async def test_one_that_drops_hasty_requests_gets_the_makers_pause(autojump_clock):
    def answer(request):
        nonlocal last
        hasty, last = trio.current_time() - last < 0.099, trio.current_time()
        return None if hasty else fake.obey(request)

    fake, last = FakeCobolt(), -math.inf
    fake.answer = answer
    async with fake.plugged(pty=False) as port, open_rack({"laser": (laser := Cobolt(port))}):
        assert "0561-06" in laser.identity and laser.power.limits == (0, 600)
        await laser.power.set("10 mW")
        await laser.on()
        assert await laser.output.get() == "10 mW"
    assert not fake.active
