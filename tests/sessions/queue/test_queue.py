"""A real server with a folder of protocols, and clients that come and go."""

import os
import re
import signal

import pytest
import trio
from stretto.acquisition.runs import open_run
from stretto.devices import AccessError, StateError, StrettoError
from stretto.sessions import fetch
from stretto.sessions.remote import Keyring

ASSAY = '''
import os, pathlib, trio
from typing import Literal
from stretto.control.protocols import ask, sheet, step

@step
async def first(rig):
    await rig.laser.on()
    print("first", os.getppid())

async def protocol(
    rig, power: str = "1 mW", samples: str = "", then: Literal["end", "wait", "fail"] = "end",
    doses: list[int] = [1], device: bool = False,
):
    """Measures.

    Parameters
    ----------
    power
        Of the laser.
    """
    await rig.laser.power.set(power)
    await first(rig)
    print(doses, device, [row["label"] for row in sheet(samples)] if samples else "µ")
    if then == "wait":
        await rig.pump.start()
        print("got", await ask(rig, "Is the chip in?", ["yes", "no"]))
    if then == "fail":
        raise ValueError("no luck")
'''


@pytest.fixture(scope="module")
def served(new_server, tmp_path_factory):
    server = new_server(tmp_path_factory.mktemp("queue"))
    server.options += ["--protocols", "protocols"]
    server.protocols, server.data = server.folder / "protocols", server.folder / "runs"
    server.protocols.mkdir()
    (server.protocols / "assay.py").write_text(ASSAY)
    (server.protocols / "samples.csv").write_text("label\nA\n")
    with server:
        yield server
    assert (server.process.returncode, server.still_on()) == (0, []), server.err


@pytest.fixture
async def server(served):
    async with served.connect() as rig:
        await rig.queue.hold()
        for one in await rig.queue.entries.get():
            await rig.queue.remove(one["number"])
        await rig.queue.start()
    return served


def stretto(server, *args, typed=""):
    process = server.command(*args, "--server", server.address)
    said = "".join(process.communicate(typed, timeout=60))
    assert process.returncode == 0, said
    return said


async def until(look):
    with trio.fail_after(60):
        while not (found := await look()):  # noqa: ASYNC110
            await trio.sleep(0.02)
    return found


async def entry(rig, number):
    return next(e for e in await rig.queue.entries.get() if e["number"] == number)


async def ended(rig, number):
    async with rig.queue.follow(number) as output:
        text = "".join([piece async for piece in output])
    return await entry(rig, number), text


async def test_entries_wait_for_the_lease_run_in_turn_and_are_held_by_a_failure(server):
    async with server.connect("alice") as rig:
        await rig.laser.power.set("2 mW")
        one = await rig.queue.add("assay", samples="samples.csv", doses=[2, 3], device=True)
        two = await rig.queue.add("assay.py", "--then", "fail")
        three = await rig.queue.add("assay", samples="samples.csv", then="wait")
        assert await rig.queue.reason.get() == "alice has control"
        assert (await entry(rig, one))["state"] == "waiting"

    async with server.connect() as rig:
        first, text = await ended(rig, one)
        assert (first["state"], first["by"]) == ("completed", "alice")
        assert text.endswith("[2, 3] True ['A']\n")
        second, _ = await ended(rig, two)
        assert second["state"] == "failed"
        assert "no luck" in second["message"]
        assert await rig.queue.state.get() == "held"
        assert (await entry(rig, three))["state"] == "waiting"
        assert server.still_on() == []

        (server.protocols / "samples.csv").write_text("label\nB\n")
        await rig.queue.start()
        third, _ = await ended(rig, three)
        assert (third["state"], third["run"]) == ("failed", "")
        assert "Changed since it was queued: samples.csv" in third["message"]
        await rig.queue.retry(three)
        await until(rig.queue.question.get)
        async with server.connect("visitor", "watch") as visitor:
            assert "[1] False ['B']" in await visitor.queue.output(three)
            with pytest.raises(AccessError, match="only watch"):
                await visitor.queue.abort()
            with pytest.raises(AccessError, match="data folder"):
                await fetch(visitor, "../protocols", server.folder / "stolen")
        await rig.queue.pause()
        await rig.queue.abort()
        assert (server.still_on(), await rig.protocol.state.get()) == ([], "ready")
        third = await entry(rig, three)
        assert (third["state"], await rig.queue.state.get()) == ("interrupted", "held")
        assert server.run(third["run"]).message.startswith("Aborted by ")
        assert {first["run"], second["run"]} < {run["name"] for run in await rig.runs.list()}

    stretto(server, "fetch", first["run"], "--out", "copy")
    run = open_run(server.folder / "copy")
    assert (run.outcome, run.metadata["protocol"]["queued_by"]) == ("completed", "alice")
    assert (run.path / "output.txt").read_text() == text
    events = [e.data for r in server.data.glob("*_server*") for e in open_run(r).events_of("queue")]
    added = {e["number"]: e["who"] for e in events if e["action"] == "add"}
    assert [added[number] for number in (one, two, three)] == ["alice"] * 3


async def test_an_entry_has_the_rig_to_itself_and_outlives_a_killed_server_on_request(server):
    async with server.connect() as rig:
        number = await rig.queue.add("assay", then="wait")
        assert "Is the chip in?" in await until(rig.queue.question.get)
        with pytest.raises(AccessError, match="queue has control"):
            await rig.laser.power.set("3 mW")
        await rig.queue.pause()
        assert server.still_on() == []
        await rig.queue.resume()
        assert server.still_on() == ["laser", "pump"]
        await rig.pump.stop()
        assert server.still_on() == ["laser"]
        with pytest.raises(StateError, match="still being written"):
            await fetch(rig, (await entry(rig, number))["run"], server.folder / "early")
        later = await rig.queue.add("assay")
        with pytest.raises(StateError, match="that is running"):
            await rig.queue.abort(later)
        rigs_process = int((await rig.queue.output(number))[0].split()[1])

    os.kill(rigs_process, signal.SIGKILL)
    server.process.communicate(timeout=60)
    server.__enter__()
    async with server.connect() as rig:
        assert [e["state"] for e in await rig.queue.entries.get()] == ["crashed", "waiting"]
        assert await rig.queue.state.get() == "held"
        (kept := server.data / ".queue/queue.json").unlink()
        kept.mkdir()
        with pytest.raises(StrettoError, match="Cannot write"):
            await rig.queue.retry(number)
        assert (await entry(rig, number))["state"] == "crashed"
        kept.rmdir()
        await rig.queue.remove(later)
        run = server.run((await entry(rig, number))["run"])
        await rig.queue.retry(number)
    said = stretto(server, "queue", "follow", typed="refilled\nagain\nyes\n")
    assert "It goes on after the step 'first'" in said
    assert re.findall(r"first (\d+)", said) == [str(rigs_process)]
    assert "got yes" in said
    assert run.outcome == "completed"
    numbers = run.events["number"].tolist()
    assert numbers == sorted(set(numbers))


async def test_revoking_a_key_ends_its_entries_and_a_retry_adopts_one(server):
    async with server.connect("carol") as rig:
        running, waiting = [await rig.queue.add("assay", then="wait") for _ in range(2)]
        await until(rig.queue.question.get)
    Keyring(server.keys).revoke("carol")
    async with server.connect() as rig:
        for number in waiting, running:
            found, _ = await ended(rig, number)
            assert found["state"] == "interrupted" and "revoked" in found["message"]
        assert server.still_on() == []
        await rig.access.take()
        await rig.queue.retry(waiting)
        await trio.sleep(0.25)
        assert (await entry(rig, waiting))["state"] == "waiting"
        await rig.queue.remove(waiting)
