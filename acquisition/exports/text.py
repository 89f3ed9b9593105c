"""Users' text and a run's times, fit for a page, a file or a terminal."""

import re
from datetime import datetime

_ILLEGIBLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def legible(text: object) -> str:
    """Replaces what XML or HDF5 cannot hold, and what a terminal would obey."""
    text = str(text)
    return text if text.isprintable() else _ILLEGIBLE.sub("\ufffd", text.replace("\r\n", "\n"))


def clock(seconds: float | None) -> str:
    if seconds is None:
        return ""
    minutes, rest = divmod(round(seconds), 60)
    if not minutes:
        return f"{seconds:.1f} s"
    return f"{minutes // 60} h {minutes % 60:02} min" if minutes > 59 else f"{minutes} min {rest} s"


def date(stamp: str) -> str:
    """On the rig's clock, which is how the lab's notebook has it."""
    return f"{datetime.fromisoformat(stamp):%Y-%m-%d %H:%M:%S}" if stamp else ""
