"""Background jobs: a call that goes on beside others, or a block that is held open."""

import threading
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import trio

from ...control.protocols import PendingCall
from ...devices import StrettoError, ungrouped
from .awaiting import Need, later, need_of
from .flag import Flag
from .names import is_ours

Work = Callable[[], Awaitable[None]]


class BackgroundJob:
    """What `background` returns."""

    def __init__(self, number: int, title: str) -> None:
        self.number, self.title = number, title
        self.state = "running"
        """Then "done", "cancelled" or "failed"."""
        self.result: Any = None
        self.error: BaseException | None = None
        self.started = self.awaited = False
        self.holds = False
        """It holds a block open, and may never end by itself."""
        self.begun, self.unwanted, self.over = Flag(), Flag(), Flag()
        self.since = time.monotonic()
        self.until: float | None = None

    async def cancel(self) -> None:
        """Ends the job, and returns once what it had started is stopped."""
        self.unwanted.set()
        await self.over.wait()

    async def wait(self) -> Any:
        """Returns the job's result when it has ended, or raises its error."""
        await self.over.wait()
        self.awaited = True
        if self.error:
            raise self.error
        return self.result

    def end(self) -> None:
        self.until = self.until or time.monotonic()
        self.over.set()
        self.begun.set()

    def __getattr__(self, name: str) -> Any:
        """So that `loop = pid(...)` can be followed by `loop.aim(...)`."""
        if not vars(self).get("holds") or name.startswith("_"):
            raise AttributeError(f"a background job has no {name!r}")
        return getattr(self.result, name)

    def __repr__(self) -> str:
        return f"[{self.number}] {self.state}: {self.title}"


class Jobs:
    """Runs jobs as tasks of one nursery. A job that fails takes the nursery with it."""

    def __init__(self, rig: Any, nursery: trio.Nursery | None) -> None:
        self.all: list[BackgroundJob] = []
        self._rig, self._nursery = rig, nursery
        self._numbering = threading.Lock()

    def running(self) -> Iterator[BackgroundJob]:
        return (job for job in list(self.all) if not job.until)

    async def background(self, what: Any, /, *args: Any, _title: str = "", **kwargs: Any) -> Any:
        """Starts a job, as in `background(rig.pump.dispense("1 mL"))`, and returns at once.

        A function and its arguments will also do. A block, such as a reaction or a counting, is
        held open. The job has `.cancel()`, and `.wait()`, which gives its result.
        """
        ready = need_of(what.__class__) & (Need.AWAIT | Need.ENTER)
        if not (ready or callable(what)):
            raise StrettoError(f"background needs a call or a function, not {what!r:.60}")
        if isinstance(what, PendingCall):
            what = what.claim()
        with self._numbering:
            job = BackgroundJob(len(self.all) + 1, _title or getattr(what, "__name__", repr(what)))
            self.all.append(job)

        async def work() -> None:
            # A device's function or a building block does nothing until it is awaited or entered.
            lazy = partial(what) if not ready and is_ours(what) else partial(later, what)
            await _see_through(job, what if ready else lazy(*args, **kwargs), self._begun)

        self._start(job, work)
        try:
            await job.begun.wait()
        except BaseException:
            job.unwanted.set()
            raise
        if job.error and not job.started:
            raise job.error
        return job

    __call__ = background

    async def cancel(self, job: BackgroundJob | int | None = None) -> None:
        """Cancels a job, given by its number, or with none all jobs. What it started is stopped."""
        async with trio.open_nursery() as nursery:
            for each in self.running() if job is None else [self._find(job)]:
                nursery.start_soon(each.cancel)

    async def wait(self, job: BackgroundJob | int) -> Any:
        return await self._find(job).wait()

    async def finish(self) -> None:
        """Waits for the calls, and then closes the blocks that are held."""
        while calls := [job for job in self.running() if not job.holds]:
            await calls[0].over.wait()
        await self.cancel()

    def _find(self, job: BackgroundJob | int) -> BackgroundJob:
        if found := [other for other in self.all if job in (other, other.number)]:
            return found[0]
        raise StrettoError(f"there is no job {job!r:.40}; `jobs()` lists them")

    async def _supervise(self, job: BackgroundJob, work: Work) -> None:
        try:
            async with job.unwanted.cancelling(), self._rig.job(f"job {job.number}", detached=True):
                await work()
                job.state = "done"
        except (Exception, SystemExit) as error:
            if not (job.unwanted.is_set and isinstance(error, StrettoError)):
                job.state, job.error = "failed", error
        finally:
            job.state = job.state.replace("running", "cancelled")
            job.until = time.monotonic()
            try:
                self._ended(job)
            finally:
                job.end()

    def _start(self, job: BackgroundJob, work: Work) -> None:
        assert self._nursery
        self._nursery.start_soon(self._supervise, job, work)

    def _begun(self, job: BackgroundJob) -> None:
        job.started = True
        job.begun.set()

    def _ended(self, job: BackgroundJob) -> None:
        if job.error and job.started:
            raise job.error


async def _see_through(job: BackgroundJob, value: Any, begun: Callable[[Any], None]) -> None:
    if Need.ENTER not in need_of(value.__class__):
        begun(job)
    if Need.AWAIT in need_of(value.__class__):
        value = await value
    if Need.ENTER not in need_of(value.__class__):
        job.result = value
        return
    async with value as inside:
        job.holds, job.result = True, inside
        if not job.started:
            begun(job)
        if Need.HOLD in need_of(value.__class__):
            await inside.wait()
        elif hasattr(inside, "__aiter__") and await _drain(inside):
            job.result = None
        else:
            await trio.sleep_forever()


async def _drain(stream: Any) -> bool:
    """False for one that ends at once with nothing: that is only a block, such as `catching`."""
    start, count = trio.current_time(), 0
    async for _ in stream:
        count += 1
    return count > 0 or trio.current_time() - start > 0.25


@asynccontextmanager
async def background_jobs(rig: Any) -> AsyncGenerator[Jobs]:
    """For a saved protocol. At its end, calls are waited for and held blocks are closed."""
    with ungrouped():
        async with trio.open_nursery() as nursery:
            yield (jobs := Jobs(rig, nursery))
            await jobs.finish()
