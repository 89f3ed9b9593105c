"""Lays the rig's dashboard out as a status bar, in as many rows as the terminal's width needs."""

from typing import Any

from prompt_toolkit.formatted_text import StyleAndTextTuples


def bar(board: dict[str, Any], busy: float, columns: int) -> StyleAndTextTuples:
    """`busy` is how many seconds the present command has run."""
    fields: list[tuple[str, str, str]] = list(board.get("fields", [("", "connecting", "value")]))
    if jobs := board.get("jobs"):
        fields.append(("jobs", str(jobs), "value"))
    if busy > 0.5:
        fields.append(("busy", f"{busy:.0f} s, Ctrl-C stops", "active"))
    text: StyleAndTextTuples = []
    used = 0
    for label, value, tone in fields:
        label = f" {label} " if label else " "
        width = len(label) + len(value) + 1
        if used:
            fits = used + 1 + width <= columns
            text.append(("class:bar.rule", "│" if fits else "\n"))
            used = used + 1 if fits else 0
        text += [("", label), (f"class:bar.{tone}", value), ("", " ")]
        used += width
    return text
