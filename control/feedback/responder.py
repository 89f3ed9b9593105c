"""One reaction in the rig's process: hears its events, and acts on them or passes them on."""

import inspect
import math
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import trio

from ...acquisition import Interval, Landing
from ...devices import Camera, Device, DeviceError, Event, Rack, Setting, StrettoError
from .backlog import Backlog, Occasion, Score
from .plans import Clip, Command, Finding, Rule, Watch

if TYPE_CHECKING:
    from ...acquisition.clips import SavedClip
    from ...acquisition.ring import Ring

GRACE = 5.0
"""Seconds that a reaction has, when its block ends, for the events that still wait."""


class Responder:
    """Works while `running`, in the name of the job that called that."""

    def __init__(
        self,
        name: str,
        rule: Rule,
        host: Device,
        rack: Rack,
        rings: "Mapping[Camera, Ring]",
        folder: Path | None,
    ) -> None:
        self.name, self._rule, self._host = name, rule, host
        self._rack, self._rings, self._folder = rack, rings, folder
        self.backlog = Backlog(rule.backlog, self._report_missed)
        self._acts = False
        """Whether its command might start something, which a pause forbids."""
        self._busy: Callable[[], bool] = lambda: False
        self._grace = GRACE
        self._latest = -math.inf
        self._onsets = deque[int](maxlen=32)
        self._countdown: trio.CancelScope | None = None
        self._value: Any = None
        self._warned = False

    @asynccontextmanager
    async def running(self) -> AsyncGenerator[None]:
        trigger, action = self._rule.trigger, self._rule.action
        async with AsyncExitStack() as stack:
            stack.callback(self.backlog.abandon)
            self._nursery = nursery = await stack.enter_async_context(trio.open_nursery())
            nursery.start_soon(self.backlog.keep_reporting)
            if isinstance(action, Command):
                nursery.start_soon(self._obey, self._find(action))
            elif action:
                nursery.start_soon(self._cut, await stack.enter_async_context(self._clips(action)))
            if isinstance(trigger, Finding):
                notice, kinds = partial(self._notice, trigger), ("landing", "spoiled", "interval")
                stack.enter_context(self._host.events.listening(notice, "gap", *kinds))
            else:
                self._looked = trio.Event()
                nursery.start_soon(self._watch, trigger)
                await self._looked.wait()
            yield
            nursery.cancel_scope.cancel()

    async def finish(self) -> Score:
        """Takes no more events, and gives those that wait their time."""
        self.backlog.close()
        with trio.move_on_after(self._grace):
            await self.backlog.drained.wait()
            while self._busy():  # noqa: ASYNC110 (the writer's thread looks no more often)
                await trio.sleep(0.02)
        self.backlog.abandon()
        return self.backlog.score

    def _notice(self, finding: Finding, event: Event) -> None:
        data = event.data
        if event.source != finding.counter or not finding.matches(event.kind, data):
            return
        if event.kind == "spoiled":
            self._onsets.append(data["frame"])
        # A knock that lay wholly within one batch of frames had no onset, only an interval.
        if event.kind == "interval" and any(
            data["first"] <= n <= data["last"] for n in self._onsets
        ):
            return
        if event.time - self._latest >= self._rule.debounce:
            frame: int = data["frame" if "frame" in data else "first"]
            if event.kind == "landing":
                item = Landing(**data)
            else:
                item = Interval(frame, data.get("last", frame), data["cause"])
            if self._offer(Occasion(event.number, item, frame)):
                self._latest = event.time

    async def _watch(self, watch: Watch) -> None:
        def hear(holds: bool, value: Any) -> None:
            self._looked.set()
            self._value = value
            if not holds and self._countdown:
                self._countdown.cancel()
                self._countdown = None
            elif holds and not self._countdown:
                self._countdown = trio.CancelScope()
                if self._rule.debounce or (self._acts and self._host.gate.stopwatch.paused):
                    self._nursery.start_soon(self._confirm, watch, self._countdown)
                else:
                    self._fire(watch)

        await watch.condition.follow(self._rack.devices, watch.every, hear)

    async def _confirm(self, watch: Watch, scope: trio.CancelScope) -> None:
        """Fires if the condition outlasts the debouncing, and any pause that holds its command."""
        with scope:
            await trio.sleep(self._rule.debounce)
            if self._acts:
                await self._host.gate.stopwatch.running()
        if not scope.cancel_called:
            self._fire(watch)

    def _fire(self, watch: Watch) -> None:
        if self.backlog.open:
            met = self._emit("condition", condition=str(watch.condition), value=str(self._value))
            self._offer(Occasion(met.number, self._value))

    def _offer(self, occasion: Occasion) -> bool:
        if not self.backlog.open or self._held(occasion):
            return False
        self.backlog.add(occasion)
        if self._rule.once:
            self.backlog.close()
        return True

    def _held(self, occasion: Occasion) -> bool:
        if held := self._acts and self._host.gate.stopwatch.paused:
            self.backlog.miss(occasion, "the protocol was paused")
        return held

    def _find(self, command: Command) -> Callable[[], Awaitable[Any]]:
        """Refuses now what would otherwise fail only at the first event."""
        device, _, member = command.name.rpartition(".")
        found = getattr(self._rack.devices.get(device), member, None)
        method: Any = self._rack.offer(
            device, member, "set" if isinstance(found, Setting) else "command"
        )
        try:
            given = inspect.signature(method).bind(*command.args, **command.kwargs)
            if isinstance(found, Setting):
                found.check(*given.args)
        except (TypeError, StrettoError) as error:
            kind = type(error) if isinstance(error, StrettoError) else StrettoError
            raise kind(f"{self.name}: {error}") from None
        rules = (found if isinstance(found, Setting) else method).rules
        self._acts = not (rules.stops or rules.passive)
        return partial(method, *command.args, **command.kwargs)

    async def _obey(self, command: Callable[[], Awaitable[Any]]) -> None:
        async for occasion in self.backlog:
            if self._held(occasion):
                continue
            try:
                await command()
            except StrettoError as error:
                self.backlog.miss(occasion, "its command failed")
                error.args = (f"{self.name}: {error}",)
                raise

    async def _cut(self, save: Callable[[int, int | None], bool]) -> None:
        async for occasion in self.backlog:
            if not save(occasion.event, occasion.frame):
                self.backlog.miss(occasion, "the camera had taken no frame")

    @asynccontextmanager
    async def _clips(self, clip: Clip) -> AsyncGenerator[Callable[[int, int | None], bool]]:
        from ...acquisition.clips import Clipper

        camera = self._camera(clip)
        if camera not in self._rings or self._folder is None:  # a dry run
            yield lambda event, frame: bool(self._emit("clip", event=event, frame=frame))
            return
        rate = (await camera.frame_rate.get()).to("Hz").magnitude
        token, failures = trio.lowlevel.current_trio_token(), list[StrettoError]()

        def hear(news: "SavedClip | StrettoError") -> None:
            if isinstance(news, StrettoError):
                failures.append(news)
                self._nursery.cancel_scope.cancel()
                return
            self._emit("clip", **msgspec.structs.asdict(news))
            if news.lost:
                self._host.warn(f"{self.name} lacks {news.lost} of its frames around {news.frame}")

        sizes = clip.before, clip.after, rate, clip.memory
        clipper = Clipper(
            self._rings[camera], self._folder, *sizes, partial(token.run_sync_soon, hear)
        )
        self._busy = lambda: clipper.busy and camera.state.value == "acquiring"
        self._grace += clip.after
        try:
            yield clipper.save
        finally:
            with trio.move_on_after(2 * GRACE, shield=True) as writing:
                await trio.to_thread.run_sync(clipper.close, abandon_on_cancel=True)
            if writing.cancelled_caught or failures:
                raise DeviceError(f"{self.name}: {[*failures, 'the disk does not answer'][0]}")

    def _camera(self, clip: Clip) -> Camera:
        devices, trigger = self._rack.devices, self._rule.trigger
        if not clip.camera and isinstance(trigger, Finding):
            return getattr(devices[trigger.counter], "camera")  # noqa: B009 (a Counter's)
        cameras = [d for d in devices.values() if isinstance(d, Camera)]
        if len(cameras := [c for c in cameras if clip.camera in (None, c.name)]) != 1:
            raise StrettoError(f"{self.name}: say which camera, as in clip(camera=rig.camera)")
        return cameras[0]

    def _report_missed(self, why: str, events: list[int]) -> None:
        self._emit("missed", why=why, count=len(events), events=events)
        if not (self._warned and self.backlog.open):  # the first loss, and the total
            total = self.backlog.score.missed
            self._host.warn(f"{self.name} has missed {total} event{'s' * (total != 1)}: {why}")
        self._warned = True

    def _emit(self, kind: str, **data: Any) -> Event:
        return self._host.events.emit(kind, self._host.name, reaction=self.name, **data)
