"""The page with no rig, for a recording, a run or a folder of runs."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import trio

from ...acquisition import Findings, StrettoError
from ...acquisition.runs import is_run, open_run
from ..cli.detection import follow
from ..cli.exits import say
from ..cli.recordings import Reading
from ..cli.stretches import Request, of_open_movie, stated_interval
from ..system import until_signalled
from .options import PageOptions, open_page
from .process import serve_site
from .reels import MovieReel
from .shelf import Shelf
from .site import Site


def view(path: Path, reading: Reading, request: Request, options: PageOptions | None) -> None:
    """Serves until it is interrupted."""
    with ExitStack() as stack:
        if is_run(path) or (path.is_dir() and any(map(is_run, path.iterdir()))):
            reading.refuse_for_run(path)
            if any(option is not None for option in request):
                raise StrettoError(f"{path} is shown as it was counted: leave out the options.")
            opens = open_run(path).path.resolve().name if is_run(path) else None
            site = Site(Shelf(path), opens=opens)
        else:
            site = Site(Shelf(movie=(path.name, _analysed(path, reading, request, stack))))
        settings = open_page(options)
        say("Ctrl-C ends it.")
        trio.run(until_signalled, partial(serve_site, site, settings))


def _analysed(path: Path, reading: Reading, request: Request, stack: ExitStack) -> MovieReel:
    def findings() -> Iterator[Findings]:
        stretch = of_open_movie(path, movie, interval, request)
        for each in follow(stretch.recording, stretch.settings, None, 0):
            yield each
            if closing.is_set():
                return

    interval, movie = stated_interval(reading), stack.enter_context(reading.open(path))
    size = request.size or movie.pixel_size
    reel = MovieReel(movie, interval or movie.frame_interval, size, f"{reading} {request}")
    closing, thread = threading.Event(), threading.Thread(target=reel.analyse, args=[findings()])
    thread.start()
    stack.callback(thread.join)
    stack.callback(closing.set)
    return reel
