"""A movie whose frames are listed one by one, in any order and in any number of files."""

from itertools import groupby

from ..faults import Refusal
from ..stack import Stack, join
from .pages import Pages

Place = tuple[Pages, int]
"""A file and a page in it."""


def gather(places: dict[int, Place], promised: int, sample: int) -> Stack:
    """Joins frames 0, 1, 2 and so on. Those missing at the end were cut off."""
    if not places:
        raise Refusal("is cut short before the end of its first frame.")
    if max(places) >= len(places):
        hole = next(number for number in range(len(places)) if number not in places)
        raise Refusal(f"lacks frame {hole}, though later ones exist. Is one of its files missing?")
    parts: list[Stack] = []
    for pages, run in groupby((places[i] for i in range(len(places))), lambda place: place[0]):
        members = [page for _, page in run]
        parts.append(pages.stack(members, sample, pages.coding(members[0])))
    stack = join(parts)
    last = places[len(places) - 1][0]
    stack.promised = promised
    stack.cut = last.cut and not promised
    stack.damaged = last.damaged and not 0 < promised <= stack.count
    return stack
