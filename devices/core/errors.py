"""The errors that users are meant to read."""


class StrettoError(Exception):
    """A failure whose message says it all: the command line shows it without a traceback."""


class UnitError(StrettoError):
    """A value is not a finite number with a unit of the right kind."""


class LimitError(StrettoError):
    """A value lies past a limit, or a dose past a budget. Nothing was sent."""


class StateError(StrettoError):
    """The device's state forbids the call. Nothing was sent."""


class DeviceError(StrettoError):
    """An instrument failed, or did not answer in time."""


class UnsafeError(DeviceError):
    """A safe state could not be reached, so something may still be on."""
