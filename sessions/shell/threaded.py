"""The shell's background jobs: each has a thread, and its end is told above the prompt."""

from .console import Console
from .jobs import BackgroundJob, Jobs, Work
from .loops import Loops
from .news import describe


class ThreadedJobs(Jobs):
    def __init__(self, rig: object, loops: Loops, console: Console) -> None:
        super().__init__(rig, None)
        self._loops, self._console = loops, console
        self._quiet = False

    def newly_done(self) -> list[int]:
        """The jobs that have run to their end since this was last asked, with nobody waiting."""
        done = [job for job in self.all if job.state == "done" and not job.awaited]
        for job in done:
            job.awaited = True
        return [job.number for job in done]

    def dismiss(self) -> None:
        self._quiet = True
        for job in self.running():
            job.unwanted.set()

    def _start(self, job: BackgroundJob, work: Work) -> None:
        # The job itself is held by a second thread, which can cancel it while the first blocks.
        self._loops.start(lambda: self._supervise(job, lambda: self._loops.apart(work)), job.end)

    def _begun(self, job: BackgroundJob) -> None:
        self._console.tell(f"[{job.number}] in the background: {job.title}", "note")
        super()._begun(job)

    def _ended(self, job: BackgroundJob) -> None:
        if self._quiet or not job.started:  # then `background` itself raises the error
            return
        if job.error:
            self._console.tell(f"{job}\n{describe(job.error)}", "error")
        else:
            shown = job.result is not None and not job.holds
            self._console.tell(
                f"{job}" + (f" -> {job.result!r}".partition("\n")[0][:200] * shown), "note"
            )
