"""Runs a saved graph over a recording, with progress, and writes its outputs."""

import contextlib
from collections.abc import Generator, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from ...acquisition import Batch, StrettoError
from ...acquisition.runs import Replay, is_run, open_run
from ...processing.graph import Graph, Result
from ...processing.graph.files import refuse_existing, write_results
from .exits import complain, say
from .recordings import Reading, progress


def run_graph(
    text: Path,
    path: Path,
    reading: Reading,
    out: Path,
    settings: Sequence[str],
    *,
    trace: Path | None,
    colour: bool,
    device: str | None,
) -> None:
    for target in filter(None, (out, trace)):
        refuse_existing(target)
    graph, parameters = Graph.load(text), dict(map(_setting, settings))
    with contextlib.ExitStack() as stack:
        shape, dtype, length, batches = stack.enter_context(_opened(path, reading, colour=colour))
        running = stack.enter_context(graph.start(shape, dtype, device, profile=bool(trace)))
        running.set(**parameters)
        advance = stack.enter_context(progress("Processing", length))

        def results() -> Iterator[Result]:
            done = 0
            for batch in batches:
                if not (done or colour):
                    running.pin(batch.memory)
                yield from running.feed(batch)
                advance(done := done + len(batch))
            yield from running.finish()

        count = write_results(out, running.outputs, results(), length)
    say(f"{'Frames':<13}{count}\n{'Device':<13}{running.device}\n{'Written':<13}{out}")
    if trace and running.profile:
        running.profile.save(trace)
        say(f"\n{running.profile}")


def _setting(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    try:
        return name.strip(), float(value)
    except ValueError:
        raise StrettoError(
            f"--set takes a name and a number, as in level=1.5, not {text!r}."
        ) from None


@contextlib.contextmanager
def _opened(
    path: Path, reading: Reading, *, colour: bool
) -> Generator[tuple[tuple[int, ...], np.dtype[np.generic], int, Iterable[Batch]]]:
    if is_run(path):
        reading._replace(dataset=None).refuse_for_run(path)
        if colour:
            raise StrettoError(f"--colour is for files, and {path} is a run.")
        replay = Replay(path, reading.dataset)
        for note in replay.notes:
            complain(f"{path}: {note}", "Note")
        most = max(counting.recorded for counting in open_run(path).countings)
        yield replay.shape, replay.dtype, most, replay.batches()
    elif not colour:
        with reading.open(path) as movie:
            yield movie.shape, movie.dtype, len(movie), movie.batches()
    elif reading.channel is not None:
        raise StrettoError("--colour reads three channels, so leave out --channel.")
    else:
        with contextlib.ExitStack() as stack:
            parts = [stack.enter_context(reading._replace(channel=n).open(path)) for n in range(3)]
            joined = map(_joined, *(part.batches() for part in parts))
            yield (*parts[0].shape, 3), parts[0].dtype, len(parts[0]), joined


def _joined(*colours: Batch) -> Batch:
    frames = np.stack([batch.memory[batch.slots] for batch in colours], axis=-1)
    return Batch(frames, range(len(frames)), colours[0].infos)
