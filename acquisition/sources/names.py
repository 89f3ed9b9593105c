"""Finds one series of frames among the names in a folder, and puts it in order."""

import re
from collections import Counter
from itertools import pairwise

from natsort import natsorted, ns

from .choices import Choices, listing
from .faults import Refusal

# A clock time counts as one number, or its minutes and seconds would pass for two axes.
_NUMBER = re.compile(r"((?<!\d)[012]\d[-_.:][0-5]\d[-_.:][0-5]\d(?:\.\d+)?(?!\d)|\d+)")
_AXES = {
    "position": re.compile(r"(?<![a-z])(p|pos|position|s|xy|site)[-_ ]?$"),
    "channel": re.compile(r"(?<![a-z])(c|ch|chan|channel|w|cam|camera)[-_ ]?$"),
    "plane": re.compile(r"(?<![a-z])(z|plane)[-_ ]?$"),
}

_Fields = dict[str, list[str]]
"""Each name in pieces: text at the even places, and numbers at the odd ones."""


def pick_series(names: list[str], choices: Choices) -> list[str]:
    fields = {name: _NUMBER.split(_respell(name)) for name in names}
    groups: dict[str, list[str]] = {}
    for name in natsorted(names, key=_respell, alg=ns.INT):
        groups.setdefault("*".join(fields[name][::2]), []).append(name)

    numbered = [group for group in groups.values() if len(group) > 1]
    strays = [group[0] for group in groups.values() if len(group) == 1]
    if len(strays) >= sum(map(len, numbered)):  # These names follow no pattern.
        return natsorted(names, key=_respell, alg=ns.INT)
    if strays:
        choices.notes.append(f"left out {listing(strays)}, named unlike the frames")

    series = _pick(numbered, choices)
    if len(numbered) > 1 and choices.take("dataset") == "all":
        return series
    for option, label in _AXES.items():
        for place in _varying(series, fields):
            values = list(dict.fromkeys(fields[name][place] for name in series))
            # A number that never repeats counts frames, whatever letter stands before it.
            if label.search(fields[series[0]][place - 1]) and len(values) < len(series):
                word = re.sub(r"^.*[^a-z](?=[a-z])", "", fields[series[0]][place - 1])
                value = values[choices.pick(option, [word + value for value in values])]
                series = [name for name in series if fields[name][place] == value]
                break
    if len(numbered) == 1 or len(_split_grid(series, fields)) == 1:
        series = _pick(_split_grid(series, fields), choices)
    else:
        raise Refusal("holds several series within the one picked. Move each to its own folder.")
    _note_holes(series, fields, choices)
    return series


def _respell(name: str) -> str:
    return name.lower().replace(".tiff", ".tif").replace(".jpeg", ".jpg")


def _varying(series: list[str], fields: _Fields) -> list[int]:
    first = fields[series[0]]
    places = range(1, len(first), 2)
    return [i for i in places if any(fields[name][i] != first[i] for name in series)]


def _pick(groups: list[list[str]], choices: Choices) -> list[str]:
    labels = [f"{group[0]} to {group[-1]}" for group in groups]
    picked = [name for group in groups[choices.pick_or_all(labels)] for name in group]
    return natsorted(picked, key=_respell, alg=ns.INT) if len(groups) > 1 else picked


def _split_grid(series: list[str], fields: _Fields) -> list[list[str]]:
    """Splits names like 0001_1, 0001_2, 0002_1, whose numbers come in nearly every combination."""
    counts = {i: len({fields[name][i] for name in series}) for i in _varying(series, fields)}
    if len(counts) < 2:
        return [series]
    time = max(counts, key=counts.__getitem__)
    groups: dict[tuple[str, ...], list[str]] = {}
    for name in series:
        groups.setdefault(tuple(fields[name][i] for i in counts if i != time), []).append(name)
    return list(groups.values()) if len(series) >= 0.75 * len(groups) * counts[time] else [series]


def _note_holes(series: list[str], fields: _Fields, choices: Choices) -> None:
    places = _varying(series, fields)
    if len(places) == 1 and all(fields[name][places[0]].isdecimal() for name in series):
        steps = [b - a for a, b in pairwise(int(fields[name][places[0]]) for name in series)]
        if Counter(steps).most_common(1)[0][0] == 1:
            holes = [name for name, step in zip(series, steps, strict=False) if step > 1]
            if holes:
                choices.notes.append(f"has numbers missing after {listing(holes)}")
