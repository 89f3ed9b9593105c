"""Whether any of a rig's outputs may be running, which is when a hang is a danger."""

from collections.abc import Callable, Collection

from ...devices import Call, Device, Event, Gate


class Activity:
    """Reports each change at once, before the call that causes it has reached its driver."""

    def __init__(
        self, gate: Gate, outputs: Collection[Device], report: Callable[[bool], object]
    ) -> None:
        self._gate, self._outputs, self._report = gate, outputs, report
        self._used: set[str] = set()
        """The outputs in no family that may have been started. Their states need not show it."""
        self._running = True
        gate.on_traffic = self._hear_call
        self._review()

    def hear(self, event: Event) -> None:
        if event.kind == "safe":
            self._used.discard(event.source)
        if event.kind in ("safe", "change"):
            self._review()

    def _hear_call(self, call: Call) -> None:
        if call.acts and call.device in self._outputs:
            if call.device.family == "device":
                self._used.add(call.device.name)
            self._review()

    def _review(self) -> None:
        running = (
            bool(self._used)
            or any(device.state.value not in device.resting for device in self._outputs)
            or any(c.rules.undo and c.device in self._outputs for c in self._gate.under_way)
        )
        if running != self._running:
            self._running = running
            self._report(running)
