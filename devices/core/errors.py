"""The errors that users are meant to read."""


class StrettoError(Exception):
    """A failure whose message says it all: the command line shows it without a traceback."""


class UnitError(StrettoError):
    """A value is not a finite number with a unit of the right kind."""


class LimitError(StrettoError):
    """A value lies past a limit, or a dose past a budget. Nothing was sent."""


class StateError(StrettoError):
    """The device's state forbids the call. Nothing was sent."""


class AccessError(StrettoError):
    """The caller may not do this, or somebody else has control. Nothing was sent."""


class DeviceError(StrettoError):
    """An instrument failed, or did not answer in time."""


class LinkError(DeviceError):
    """The connection to a server is down. A call that was under way may have been begun."""


class InUseError(DeviceError):
    """Another program holds an instrument, so the rig is not this session's to touch."""


class InterlockError(DeviceError):
    """An interlock or an emergency stop has refused a call, or has cut something short."""


class UnsafeError(DeviceError):
    """A safe state could not be reached, so something may still be on."""

    @classmethod
    def about(cls, failures: dict[str, str]) -> "UnsafeError":
        """A line for each device, from its name and what went wrong."""
        return cls(
            "\n".join(
                f"{name.upper()} MAY STILL BE ON. It could not be made safe: {why.rstrip('.')}. "
                "Switch it off by hand."
                for name, why in failures.items()
            )
        )
