import numpy as np
import pytest
from stretto.acquisition import Findings, FrameInfo, Interval, Landing, Measurement, Tally
from stretto.acquisition.ring import Ring
from stretto.acquisition.runs import Run, RunWriter, Span, open_run
from stretto.devices import Event

HOSTILE = '=1+1 <b>"µ"</b> &amp; $x^$ ]]> \x1b[2J'


def count(writer, numbers, start, shape=(6, 9), landings=(), settings=None, record=True):
    """A counting at 10 frames a second. Its landings are at the given frames."""
    settings = {"pixel_size": [0.4, 0.9]} if settings is None else settings
    with (
        Ring(shape, "uint16", 128) as ring,
        writer.counting(ring, settings, record=record) as counting,
    ):
        for number in numbers:
            slot, pixels = ring.lend()
            pixels[:] = np.arange(pixels.size).reshape(shape) + number + 100 * counting.id
            ring.publish(slot, FrameInfo(number, start + number / 10, 0.005, 0, ""))
        found = [
            Landing(id, "confirmed", n, n % 9, 2, n / 1e3, 9, 2, start + n / 10, n % 9 * 0.4, 1.8)
            for id, n in enumerate(landings, writer.next_id)
        ]
        tally = Tally(len(numbers), 0, 20, 2.0, 54.0, 19.44, len(found))
        with counting.reader.take() as lease:
            counting.add(Findings(tally, found, [], [Interval(3, 5, "vibration")]), lease)


def tell(writer, events):
    for number, (time, kind, source, data) in enumerate(events):
        writer.event(Event(number, time, kind, source, data))


def scan(number, layout, axes, points):
    plan = {"name": HOSTILE, "layout": layout, "axes": axes, "readings": {"a/b": "mW", "p": None}}
    yield 4.0, "scan", "scans", {"scan": number, "plan": plan}
    for n, at in enumerate(points):
        yield 4 + n / 10, "point", "scans", {"scan": number, "at": at, "values": [n * 1.5, "=on"]}


@pytest.fixture(scope="package")
def run(tmp_path_factory):
    """It loses frames, pauses, scans and fails, and is resumed to count once more."""
    path = tmp_path_factory.mktemp("runs") / "a <run> & µ"
    protocol = {"name": "lab/assay.py", "source": f"# {HOSTILE}\0", "arguments": {"lot": HOSTILE}}
    rig = {"file": "rig.toml", "tables": {"laser": {"driver": "cobolt", "port": HOSTILE}}}
    x = {"name": "stage.x", "unit": "um", "values": [0, 1, 2]}
    y = {"name": "stage.y", "unit": "mm", "values": [5, 6]}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Run, "draw", lambda *_: None)
        writer = RunWriter(path, rig=rig, protocol=protocol)
        events = [
            (0.0, "start", "session", {}),
            (0.0, "step", "protocol", {"title": HOSTILE}),
            (0.5, "reading", "bath.temperature", {"value": 21.0, "unit": "degC"}),
            (1.0, "pause", "protocol", {"reason": "door open"}),
            (1.5, "resume", "protocol", {}),
            (2.0, "change", "bath.temperature", {"value": -2.5, "unit": "degC"}),
            (2.5, "change", "valve.port", {"value": HOSTILE, "unit": None}),
            (3.0, "step end", "protocol", {"title": HOSTILE}),
            (3.0, "step", "protocol", {"title": "Rinse"}),
            *[(3.5, "warning", "pump", {"message": f"{HOSTILE} \udcff"})] * 3,
            *scan(0, "grid", [x, y], [[0, 5], [0, 6], [1, 5], [1, 6], [2, 5]]),
            *scan(1, "list", [x], [[2], [0], [1]]),
        ]
        tell(writer, events)
        count(writer, [*range(10), *range(13, 30)], 0, landings=[8, 20, 21])
        blank = Measurement(writer.next_measurement(), HOSTILE, "blank", {"a/b": "+5"}, "count")
        writer.measurement(blank, [Span(1, 1, 15, 29, 1.5, 50.0, 15, 1.5, 54.0)])
        writer.close("failed", "The pump stalled.")
        writer = RunWriter(path, resume=True)
        tell(writer, [(10.0, "start", "session", {})])
        count(writer, range(20), 10, landings=[7])
        writer.close()
    return open_run(path)


@pytest.fixture
def writer(tmp_path, monkeypatch):
    """A run that is going on, with `count` and `tell` at hand."""
    monkeypatch.setattr(Run, "draw", lambda *_: None)
    with RunWriter(tmp_path / "runs" / "live") as writer:
        writer.count = lambda *args, **options: count(writer, *args, **options)
        writer.tell = lambda events: tell(writer, events)
        yield writer
