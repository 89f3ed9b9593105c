"""Runs a saved graph over recordings, with progress, and writes its outputs."""

import contextlib
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ...acquisition import Batch, StrettoError
from ...acquisition.runs import Replay, is_run, open_run
from ...processing.graph import Graph, Result, RunningGraph
from ...processing.graph.feeds import batch_size
from ...processing.graph.files import refuse_existing, write_results
from ...processing.opencl import runtimes
from ...processing.scale import Read, Recording, workers
from ...processing.scale.graphs import described, results_in_pieces
from .bar import progress
from .exits import complain, say
from .recordings import Reading, for_each, places


def run_graph(
    text: Path,
    paths: Sequence[Path],
    reading: Reading,
    out: Path,
    settings: Sequence[str],
    *,
    trace: Path | None,
    colour: bool,
    device: str | None,
    cluster: str | None,
) -> None:
    if trace and (len(paths) > 1 or cluster is not None):
        raise StrettoError("--profile is for one input on this machine.")
    targets = places(paths, out)
    for target in (*targets, trace):
        if target and (target.parent != out or out.exists()):
            refuse_existing(target)
    graph, parameters = Graph.load(text), dict(map(_setting, settings))
    recordings = [_recording(path, reading, colour=colour) for path in paths]
    for recording in recordings:
        described(graph, recording).set(**parameters)

    def here(recording: Recording, target: Path) -> None:
        shape, dtype = recording.shape, recording.dtype
        with (
            recording.open() as read,
            graph.start(shape, dtype, device, profile=bool(trace)) as running,
        ):
            running.set(**parameters)
            batches = read(batch_size(shape, dtype, len(runtimes(device))), 0)
            write(recording, target, _fed(running, batches, pin=not colour), running.device)
        if trace and running.profile:
            running.profile.save(trace)
            say(f"\n{running.profile}")

    def write(recording: Recording, target: Path, results: Iterable[Result], where: str) -> None:
        def counted() -> Iterator[Result]:
            for done, result in enumerate(results, 1):
                yield result
                advance(done)

        with progress("Processing", recording.length) as advance:
            count = write_results(target, described(graph, recording), counted(), recording.length)
        say(f"{'Frames':<13}{count}\n{'Device':<13}{where}\n{'Written':<13}{target}")

    if cluster is None:
        return for_each(paths, out, map(partial(partial, here), recordings, targets))
    with workers(cluster, device) as crew:
        results = results_in_pieces(crew, graph, parameters, recordings)
        jobs = zip(recordings, targets, results, strict=True)
        for_each(paths, out, (partial(write, *job, crew.name) for job in jobs))


def _fed(running: RunningGraph, batches: Iterable[Batch], *, pin: bool) -> Iterator[Result]:
    for n, batch in enumerate(batches):
        if pin and not n:
            running.pin(batch.memory)
        yield from running.feed(batch)
    yield from running.finish()


def _setting(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    try:
        return name.strip(), float(value)
    except ValueError:
        raise StrettoError(
            f"--set takes a name and a number, as in level=1.5, not {text!r}."
        ) from None


def _recording(path: Path, reading: Reading, *, colour: bool) -> Recording:
    """Looks at an input, and prints its notes."""
    opener = partial(_opened, path.expanduser().absolute(), reading, colour=colour)
    if is_run(path):
        replace(reading, dataset=None).refuse_for_run(path)
        if colour:
            raise StrettoError(f"--colour is for files, and {path} is a run.")
        replay = Replay(path, reading.dataset)
        for note in replay.notes:
            complain(f"{path}: {note}", "Note")
        most = max(each.recorded for each in open_run(path).recordings)
        return Recording(str(path), replay.shape, replay.dtype, most, opener)
    if colour and reading.channel is not None:
        raise StrettoError("--colour reads three channels, so leave out --channel.")
    with (replace(reading, channel=0) if colour else reading).open(path) as movie:
        shape = (*movie.shape, 3) if colour else movie.shape
        return Recording(str(path), shape, movie.dtype, len(movie), opener)


@contextlib.contextmanager
def _opened(path: Path, reading: Reading, *, colour: bool) -> Generator[Read]:
    if is_run(path):
        yield Replay(path, reading.dataset).batches
        return
    with contextlib.ExitStack() as stack:
        readings = [replace(reading, channel=n) for n in range(3)] if colour else [reading]
        parts = [stack.enter_context(each.open(path, quiet=True)) for each in readings]

        def joined(size: int | None, start: int) -> Iterator[Batch]:
            return map(_joined, *(part.batches(size, start) for part in parts))

        yield joined if colour else parts[0].batches


def _joined(*colours: Batch) -> Batch:
    frames = np.stack([batch.memory[batch.slots] for batch in colours], axis=-1)
    return Batch(frames, range(len(frames)), colours[0].infos)
