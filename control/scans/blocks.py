"""`lock` and `stash`, as users call them."""

from collections.abc import AsyncGenerator, Iterable
from contextlib import asynccontextmanager, suppress
from typing import Any

from ...devices import Amount, StrettoError


@asynccontextmanager
async def lock(*things: Any, wait: Amount = "0 s", name: str = "lock") -> AsyncGenerator[None]:
    """Keeps devices or settings for this task, and those that it starts, while the block lasts.

    Others can still read and stop them. If another task has one, this waits for up to `wait`, and
    then raises LockedError. `name` is what the others are told.
    """
    rig = rig_of("lock", things)
    async with rig.job(name), rig.locks.holding([thing.name for thing in things], wait):
        yield


@asynccontextmanager
async def stash(*things: Any) -> AsyncGenerator[None]:
    """Puts settings, or all the settings of devices, back as they were when the block ends.

    It never switches anything on, and after a cancellation or a stop it starts no move.
    """
    rig = rig_of("stash", things)
    names = [name for thing in things for name in _settings_of(thing)]
    async with rig.scans.stashing(names) as restoring:
        try:
            yield
        except StrettoError:  # the rig is in trouble, so this is no time to move
            raise
        except Exception:
            with suppress(StrettoError):  # which is journalled, and must not hide the cause
                await anext(restoring)
            raise
        await anext(restoring)


def rig_of(what: str, things: Iterable[Any]) -> Any:
    """The rig that devices or parameters belong to."""
    things = list(things)
    if not things or not all(hasattr(thing, "rig") and not _is_call(thing) for thing in things):
        given = ", ".join(f"{thing!r:.60}" for thing in things) or "nothing"
        raise StrettoError(
            f"{what} takes the rig's devices or parameters, such as rig.stage.position, "
            f"but was given {given}"
        )
    return things[0].rig


def is_parameter(thing: Any) -> bool:
    return hasattr(thing, "rig") and hasattr(thing, "get") and hasattr(thing, "unit")


def _is_call(thing: Any) -> bool:
    return hasattr(thing, "__qualname__")


def _settings_of(thing: Any) -> list[str]:
    if is_parameter(thing):
        return [thing.name]
    members = thing.description.members.items()
    if names := [f"{thing.name}.{name}" for name, member in members if member.kind == "setting"]:
        return names
    raise StrettoError(f"{thing.name} has no settings to stash")
