"""Answers a name that does not exist with the nearest one that does."""

import difflib
from collections.abc import Iterable


def suggest(name: str, valid: Iterable[str]) -> str:
    """Names the likeliest of `valid`, or all of them where none is likely."""
    names = {option.lower(): option for option in valid}
    if nearest := difflib.get_close_matches(name[:200].lower(), names, n=1, cutoff=0.55):
        return f"Did you mean {names[nearest[0]]!r}?"
    return f"The choices are {', '.join(sorted(names.values()))}." if names else "There are none."
