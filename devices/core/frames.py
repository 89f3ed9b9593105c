"""What a camera says about a frame, and the slots that it fills."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

if TYPE_CHECKING:
    from numpy.typing import NDArray


class FrameInfo(NamedTuple):
    """All that is known of a frame besides its pixels. Validity is a function of these."""

    number: int
    """Counts the frames that were exposed, so a jump is a gap."""
    time: float = math.nan
    """Seconds on the session's clock or from a file's start; NaN where unknown."""
    exposure: float = math.nan
    """Seconds; NaN where unknown."""
    revision: int = 0
    """Counts the changes of camera settings that had taken effect for this frame."""
    disturbance: str = ""
    """Why the rig knows this frame to be unfit for counting, such as "change of laser.power"."""


class Slots(Protocol):
    """Memory that a camera fills in place. All calls come from one thread and never wait."""

    def lend(self) -> tuple[int, "NDArray[Any]"]:
        """Returns a free slot's index and its writable pixels."""
        ...

    def publish(self, slot: int, info: FrameInfo) -> None:
        """Hands a filled slot to the readers."""
        ...

    def borrow(self) -> list[tuple[int, "NDArray[Any]"]]:
        """In place of `lend`, for a library that queues buffers: returns every free slot.

        Each is the camera's until `give_back`. Readers always leave it `Camera.loans` of them.
        """
        ...

    def give_back(self, slot: int) -> None:
        """Ends the loan of a borrowed slot, whether or not it was published."""
        ...
