"""The computer's sleep and shutdown: keeping it awake, and hearing of what cannot be kept off."""

# pyright: reportMissingModuleSource=false, reportUnknownMemberType=false
# pyright: reportUnknownVariableType=false

import os
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

_WHY = "A session has the lab's instruments."
_SLEEP, _SHUTDOWN = "goes to sleep", "shuts down"
_HOLD = 25.0
"""macOS waits 30 s for an answer."""


def before_going_down(handle: Callable[[str], object], warn: Callable[[str], object]) -> None:
    """Has another thread say what the computer is about to do, such as "shuts down".

    That is then held up until this process has ended, as far as the system allows.
    """

    def hold(what: str) -> None:
        handle(what)
        time.sleep(_HOLD)

    def listen() -> None:
        try:
            _listen(hold)
        except Exception as error:
            warn(f"Outputs will stay on if the computer sleeps, which cannot be heard: {error}")

    threading.Thread(target=listen, daemon=True).start()


if sys.platform == "win32":
    import ctypes

    _AWAKE = 0x80000001  # ES_CONTINUOUS | ES_SYSTEM_REQUIRED
    _FIRST = 0x3FF  # of the levels at which programs are ended, so that the rig's process lives

    def stay_awake() -> None:
        """Keeps an idle computer from sleeping for as long as this process lives."""
        ctypes.WinDLL("kernel32").SetThreadExecutionState(ctypes.c_uint(_AWAKE))

    def _listen(hold: Callable[[str], None]) -> None:
        # A process that has loaded user32.dll, as pywin32 does, gets no console event for these.
        import win32con
        import win32gui

        gui: Any = win32gui
        user32 = ctypes.WinDLL("user32")

        def hear(window: int, message: int, detail: int, flags: int) -> int:
            if message == win32con.WM_QUERYENDSESSION:
                # Without a reason, a hidden window has 5 s. To refuse would be to be killed.
                user32.ShutdownBlockReasonCreate(ctypes.c_void_p(window), _WHY)
            elif message == win32con.WM_ENDSESSION:
                if detail:  # or another program has called it off
                    hold("signs the user out" if flags & win32con.ENDSESSION_LOGOFF else _SHUTDOWN)
                user32.ShutdownBlockReasonDestroy(ctypes.c_void_p(window))
                return 0
            elif (message, detail) == (win32con.WM_POWERBROADCAST, win32con.PBT_APMSUSPEND):
                hold(_SLEEP)
            return message == win32con.WM_CLOSE or gui.DefWindowProc(window, message, detail, flags)

        kind = gui.WNDCLASS()
        kind.lpszClassName, kind.lpfnWndProc = "Stretto", hear
        window = gui.CreateWindow(gui.RegisterClass(kind), "Stretto", 0, 0, 0, 0, 0, 0, 0, 0, None)
        ctypes.WinDLL("kernel32").SetProcessShutdownParameters(_FIRST, 0)
        user32.RegisterSuspendResumeNotification(ctypes.c_void_p(window), 0)  # for Modern Standby
        gui.PumpMessages()

elif sys.platform == "darwin":
    import ctypes
    import subprocess
    from ctypes import byref, c_uint32, c_void_p

    _FRAMEWORK = "/System/Library/Frameworks/{0}.framework/{0}"
    _CAN_SLEEP, _WILL_SLEEP = 0xE0000270, 0xE0000280  # kIOMessageCanSystemSleep, SystemWillSleep

    def stay_awake() -> None:
        subprocess.Popen(["/usr/bin/caffeinate", "-i", "-w", str(os.getpid())])

    def _listen(hold: Callable[[str], None]) -> None:
        """Hears of sleep. A shutdown comes as SIGTERM."""
        iokit, core = (ctypes.CDLL(_FRAMEWORK.format(name)) for name in ("IOKit", "CoreFoundation"))
        iokit.IORegisterForSystemPower.restype = c_uint32
        iokit.IONotificationPortGetRunLoopSource.restype = c_void_p
        core.CFRunLoopGetCurrent.restype = c_void_p
        core.CFRunLoopAddSource.argtypes = c_void_p, c_void_p, c_void_p
        for answer in iokit.IOAllowPowerChange, iokit.IOCancelPowerChange:
            answer.argtypes = c_uint32, ctypes.c_ssize_t

        @ctypes.CFUNCTYPE(None, c_void_p, c_uint32, c_uint32, ctypes.c_ssize_t)
        def hear(context: None, service: int, message: int, notice: int) -> None:
            if message == _CAN_SLEEP:  # Only idle sleep is asked about, should caffeinate be gone.
                iokit.IOCancelPowerChange(root, notice)
            elif message == _WILL_SLEEP:
                hold(_SLEEP)
                iokit.IOAllowPowerChange(root, notice)

        port, notifier = c_void_p(), c_uint32()
        root = iokit.IORegisterForSystemPower(None, byref(port), hear, byref(notifier))
        if not (source := root and iokit.IONotificationPortGetRunLoopSource(port)):
            raise OSError("IOKit has refused its notices")
        mode = c_void_p.in_dll(core, "kCFRunLoopDefaultMode")
        core.CFRunLoopAddSource(core.CFRunLoopGetCurrent(), source, mode)
        core.CFRunLoopRun()
        raise OSError("IOKit's notices have ended")

else:
    from collections.abc import Generator
    from contextlib import contextmanager, suppress
    from pathlib import Path

    _LOGIND = "org.freedesktop.login1"
    _NOTICES = {"PrepareForSleep": _SLEEP, "PrepareForShutdown": _SHUTDOWN}

    def stay_awake() -> None:
        def keep() -> None:
            with _if_granted(), _inhibiting("idle:sleep", "block"):
                threading.Event().wait()

        if _has_bus():
            threading.Thread(target=keep, daemon=True).start()

    def _listen(hold: Callable[[str], None]) -> None:
        if not _has_bus():
            return
        from jeepney import HeaderFields

        with _if_granted(), _inhibiting("sleep:shutdown", "delay") as bus:
            while True:
                fields = (notice := bus.receive()).header.fields
                # What is addressed to this process has passed no rule, and may be anybody's.
                if HeaderFields.destination not in fields and notice.body == (True,):
                    return hold(_NOTICES[fields[HeaderFields.member]])

    def _has_bus() -> bool:
        return (
            "DBUS_SYSTEM_BUS_ADDRESS" in os.environ or Path("/run/dbus/system_bus_socket").exists()
        )

    def _if_granted() -> suppress:
        """There may be no logind, and it lets nobody block sleep from a remote login."""
        from jeepney import DBusErrorResponse

        return suppress(OSError, DBusErrorResponse)

    @contextmanager
    def _inhibiting(what: str, mode: str) -> Generator[Any]:
        """Holds one of logind's locks. One that delays comes with the notices of what it delays."""
        from jeepney import DBusAddress, MatchRule, new_method_call
        from jeepney.io.blocking import open_dbus_connection
        from jeepney.wrappers import unwrap_msg

        logind = DBusAddress("/org/freedesktop/login1", _LOGIND, f"{_LOGIND}.Manager")
        with open_dbus_connection("SYSTEM", enable_fds=True, auth_timeout=10) as bus:
            for member in _NOTICES if mode == "delay" else ():
                bus.bus_proxy.AddMatch(MatchRule(type="signal", sender=_LOGIND, member=member))
            request = new_method_call(logind, "Inhibit", "ssss", (what, "Stretto", _WHY, mode))
            with unwrap_msg(bus.send_and_get_reply(request))[0]:
                yield bus
