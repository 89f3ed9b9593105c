import pytest
import trio
from stretto.control.protocols import Ending, Job
from stretto.devices import (
    Device,
    DeviceError,
    StateError,
    StrettoError,
    UnsafeError,
    command,
    open_rack,
)


class Valve(Device):
    """It has an undo, but no safe state of its own."""

    def __init__(self, log, sticks=()):
        super().__init__()
        self.log, self.sticks = log, sticks

    def _do(self, what):
        self.log.append(f"{self.name} {what}")
        if what in self.sticks:
            raise DeviceError("stuck")

    @command(undo="shut")
    async def open(self):
        self._do("open")

    @command(stops=True)
    async def shut(self):
        self._do("shut")


def send(job, device, member):
    return job.call(device, member, "command", (), {})


async def test_the_undo_runs_backwards_and_covers_a_command_that_failed(autojump_clock):
    log, job = [], Job()
    valves = {"a": Valve(log), "b": Valve(log, ["open"]), "idle": Valve(log)}
    async with open_rack(valves) as rack, job.running_on(rack):
        await send(job, "a", "open")
        with pytest.raises(DeviceError):
            await send(job, "b", "open")
    assert log == ["a open", "b open", "b shut", "a shut"]
    assert job.ending == Ending("completed")


async def test_the_undo_goes_on_past_a_failure_which_is_then_said_loudly(autojump_clock):
    log, job = [], Job()
    valves = {"a": Valve(log), "b": Valve(log, ["shut"])}
    with pytest.raises(UnsafeError, match=r"B MAY STILL BE ON.*stuck"):
        async with open_rack(valves) as rack, job.running_on(rack):
            await send(job, "a", "open")
            await send(job, "b", "open")
    assert log[-1] == "a shut"


async def test_a_stopped_job_is_undone_at_once_and_can_only_read_and_stop(autojump_clock):
    log, job = [], Job()
    async with open_rack({"a": Valve(log)}) as rack, job.running_on(rack):
        await send(job, "a", "open")
        job.stop(Ending("interrupted", "Enough."))
        await trio.sleep(0.001)
        assert log == ["a open", "a shut"]
        with pytest.raises(StateError, match="Enough"):
            await send(job, "a", "open")
        await send(job, "a", "shut")
        assert await job.call("a", "state", "get", (), {}) == "ready"
    assert job.ending == Ending("interrupted", "Enough.")


async def test_a_fault_cancels_the_job(autojump_clock):
    job, valve = Job(), Valve([])
    async with open_rack({"a": valve}) as rack, job.running_on(rack):
        with job.cancel_scope():
            valve.fail("leak")
            await trio.sleep_forever()
    assert job.ending == Ending("failed", "a: leak")


@pytest.mark.parametrize(
    "call", [("a", "_do", "command"), ("a", "state", "set"), ("b", "open", "command")]
)
async def test_only_what_is_described_can_be_called(call, autojump_clock):
    job = Job()
    async with open_rack({"a": Valve([])}) as rack, job.running_on(rack):
        with pytest.raises(StrettoError, match="offers no"):
            await job.call(*call, ("x",), {})
