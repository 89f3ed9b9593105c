"""The guardian's process: keeps calling the rig's process, and acts when that does not answer."""

import os
import select
import shutil
import socket
import sys
import time
from contextlib import suppress
from functools import partial
from io import BufferedWriter

from ...devices import Quantity, StrettoError, UnsafeError
from ..cli.exits import complain, say
from ..system import (
    Pipe,
    adopt_pipe,
    adopt_socket,
    before_going_down,
    ignore_signals,
    is_parent,
    keep_time,
    kill_parent,
    outlive_the_terminal,
    stay_awake,
)
from .orders import DONE, GOING_DOWN, HANG, PING, Orders, Reader, encode
from .putting_back import put_back
from .rescue import Rescue, Result

_TICK = 0.1
_EXIT_PATIENCE = 1.0
_HASTE = 2.0
"""In place of HANG once the computer goes down, which may leave only 5 s."""
_ADVICE = (
    ". While an output runs, a program must not block its loop: "
    "move such work to trio.to_thread.run_sync, or use `stretto run`"
)
_STUCK = (
    "{} MAY STILL BE AT A PID LOOP'S LAST OUTPUT. It could not be put back to {}: {}. "
    "Set it by hand."
)


class Watch:
    def __init__(self, lifeline: socket.socket, news: Pipe | None) -> None:
        self._lifeline, self._news = lifeline, news and BufferedWriter(news)
        self._reader = Reader()
        self._orders = self._reader.orders
        self._rescue: Rescue | None = None
        self._going_down = ""

    def keep(self) -> None:
        before_going_down(partial(setattr, self, "_going_down"), partial(complain, label="Warning"))
        if cause := self._wait():
            if self._rescue and "armed" in self._orders:
                self._step_in(cause, self._rescue)
            if not self._pass_on({}) and (scratch := self._orders.get("scratch")):
                shutil.rmtree(scratch, ignore_errors=True)
        # The computer waits for this process, which the rig's ends once its run is closed.
        while self._going_down and is_parent(self._orders.get("rig", 0)):
            time.sleep(_TICK)

    def _step_in(self, cause: str, rescue: Rescue) -> None:
        kill_parent(self._orders.get("rig", 0), _EXIT_PATIENCE)  # one that hangs keeps its ports
        results = rescue.carry_out(self._orders)
        failures = {result.name: result.failure for result in results if result.failure}
        unsafe = str(UnsafeError.about(failures))
        safe = ", ".join(result.name for result in results if not result.failure)
        account = f"The rig's process {cause}." + f" The guardian made safe: {safe}." * bool(safe)
        for name, failure, _ in (settings := put_back(self._orders, failures)):
            value = Quantity(*self._orders.get("put_back", {})[name])
            if failure:
                unsafe = f"{unsafe}\n{_STUCK.format(name, value, failure.rstrip('.'))}".strip()
            else:
                account += f" The guardian put {name} back to {value}."
        self._pass_on({"verdict": {"unsafe": unsafe, "told": True}})
        say("\r\x1b[K" * sys.stderr.isatty() + account, sys.stderr)
        if unsafe:
            complain(unsafe, "DANGER")
        if run := self._orders.get("run"):
            self._record(run, f"{account}\n{unsafe}".strip(), results + settings)

    def _wait(self) -> str:
        """Returns what has become of the rig's process, or nothing if the session has ended."""
        # Ticks are counted, not timed, so that a machine that sleeps is not a process that hangs.
        silent, limit = 0, HANG
        while "verdict" not in self._orders:
            if self._going_down and limit == HANG:
                self._answer(f"{GOING_DOWN}{self._going_down}.")
                limit = _HASTE
            if select.select([self._lifeline], [], [], _TICK)[0]:
                silent = 0
                if not self._listen():
                    return "died"
            elif "rig" in self._orders and not is_parent(self._orders["rig"]):
                return "died"  # though a child of its holds the lifeline
            elif "armed" in self._orders and not self._may_block():
                if silent == 0:
                    self._answer(PING)
                silent += 1
                if silent * _TICK > limit:
                    if self._going_down:
                        return f"hung, and was ended, since the computer {self._going_down}"
                    return f"hung for {HANG:g} s, and was ended" + _ADVICE * (self._news is None)
        return ""

    def _may_block(self) -> bool:
        return self._orders.get("idle", False) and not self._orders.get("put_back")

    def _listen(self) -> bool:
        try:
            data = self._lifeline.recv(1 << 20)
        except OSError:
            return False
        for changes in filter(None, self._reader.feed(data)):
            try:
                self._rescue = self._rescue or Rescue(self._orders)
            except StrettoError as error:
                self._answer(
                    f"The guardian, a process of its own, cannot load the rig: {error} "
                    "A driver must be in a module that can be imported, not in the main script."
                )
                sys.exit()
            self._pass_on(changes)
            self._answer(DONE)
        return bool(data)

    def _answer(self, line: str) -> None:
        with suppress(OSError):
            self._lifeline.sendall(f"{' '.join(line.split())}\n".encode(errors="replace"))

    def _pass_on(self, changes: Orders) -> bool:
        """Says whether the command is still there."""
        if self._news is not None:
            with suppress(OSError):
                self._news.write(encode(changes))
                self._news.flush()
                return True
        return False

    def _record(self, run: str, message: str, results: list[Result]) -> None:
        from ...acquisition.runs import record_crash

        events: list[tuple[float, str, str, object]] = []
        for name, failure, when in results:
            if failure:
                kind, data = "unsafe", {"error": failure}
            elif was := self._orders.get("put_back", {}).get(name):
                kind, data = "set", {"value": was[0], "unit": was[1]}
            else:
                kind, data = "safe", {}
            data = {"caller": "guardian", **data}
            events.append((when - self._orders.get("epoch", 0), kind, name, data))
        try:
            record_crash(run, message, events)
            say(f"The run is in {run}", sys.stderr)
        except StrettoError as error:
            complain(str(error))


def main(lifeline: str, news: str = "") -> None:
    ignore_signals()
    outlive_the_terminal()
    keep_time()
    if not news:  # a user's own program outlives its session, and this process does not
        stay_awake()
    Watch(adopt_socket(lifeline), adopt_pipe(news) if news else None).keep()
    os._exit(0)  # a driver's thread that hangs must not keep the process, or its ports


if __name__ == "__main__":
    main(*sys.argv[1:])
