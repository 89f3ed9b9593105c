"""Runs a search for settings, with progress, and reports and writes what it found."""

import contextlib
import math
import sys
import time
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from ...acquisition import StrettoError
from ...acquisition.runs.drafts import drafting
from ...processing.landings import (
    DetectorSettings,
    Launch,
    runtime_for,
    stated_settings,
    write_settings,
)
from ...processing.tuning import Score, read_labels
from .exits import complain, say
from .material import Given
from .scores import table
from .stretches import amount
from .synthesis import open_blank, open_recording

if TYPE_CHECKING:
    from ...processing.tuning.tuner import Entry, Tuned

_PLOTS = ".svg", ".pdf", ".png"
_FEW_KEPT = 0.8
_SECONDS_A_LINE = 30


class Asked(NamedTuple):
    """The options of the search itself, as they were typed."""

    labels: list[Path] | None
    time: str
    trials: int | None
    frame_rate: str | None
    front: Path | None
    pixels: float
    frames: int | None
    cluster: str | None


def find_settings(paths: Sequence[Path], given: Given, asked: Asked, out: Path) -> None:
    began = time.monotonic()
    _check(paths, asked, out)
    from ...processing.tuning.corpus import Material
    from ...processing.tuning.front import plot_front
    from ...processing.tuning.tuner import Plan, tune

    seconds = amount("--time", asked.time, "s")
    rate = None if asked.frame_rate is None else amount("--frame-rate", asked.frame_rate, "Hz")
    labels = [read_labels(path) for path in asked.labels] if asked.labels else None
    marks = None if given.marks is None else read_labels(given.marks)
    opened = [open_recording(path, given) for path in paths]
    material = Material([recording for recording, _ in opened], labels, marks, open_blank(given))
    plan = Plan(
        seconds - (time.monotonic() - began), asked.trials or math.inf, rate, bool(asked.front),
        bool(given.averaging), asked.pixels, asked.frames,
        given.device, asked.cluster,
    )  # fmt: skip
    study, shown = out.with_suffix(".study"), [-math.inf, -1]

    def watch(trials: int, default: Score, best: Score) -> None:
        now = time.monotonic() - began
        if best.errors != shown[1] or now > shown[0] + _SECONDS_A_LINE:
            shown[:] = now, best.errors
            line = (
                f"trial {trials:,}: {best.errors:,} errors, against {default.errors:,} by default"
            )
            say(f"{now:4.0f} s | {line}", sys.stderr)

    def write(entry: "Entry", path: Path) -> None:
        # What the file or the camera said is said again by the next one.
        facts = {"full_scale": given.full_scale, "black_level": given.black_level or 0.0}
        own = replace(entry.settings, pixel_size=None, regions={}, **facts)
        note = (
            f"Tuned on {', '.join(recording.name for recording in material.recordings)}.\n"
            f"F1 {entry.score.f1:.3f} on held-out movies, where the default has "
            f"{tuned.default.score.f1:.3f}."
        )
        write_settings(own if given.mask else replace(own, mask=()), path, note)

    with contextlib.ExitStack() as stack:
        # A place that cannot be written to should show before the search, not after.
        plot = asked.front and stack.enter_context(drafting(asked.front))
        try:
            tuned = tune(material, opened[0][1], study, plan, watch)
        except KeyboardInterrupt:
            going_on = f"The same command goes on from the trials in {study}"
            say(f"Stopped. {going_on}; with --trials 1, it writes the best so far.", sys.stderr)
            raise
        write(tuned.chosen, out)
        if plot and asked.front:
            plot_front(plot, asked.front.suffix[1:].lower(), tuned.front, tuned.default, rate)
    _report(tuned, rate)
    for older in study.glob("front-*"):
        older.unlink()
    for number, entry in enumerate(tuned.front, 1):
        write(entry, file := study / f"front-{number}.toml")
        costs = f"{_time(entry)}" + f", {_energy(entry)}" * bool(entry.pace.joules)
        line = f"F1 {entry.score.f1:.3f}, {costs} on {_hardware(entry.settings.launch)}: {file}"
        say(f"{f'Front {number}':<13}{line}")
    say(f"{'Written':<13}{out}" + f", {asked.front}" * bool(asked.front))


def _check(paths: Sequence[Path], asked: Asked, out: Path) -> None:
    if not find_spec("optuna"):
        raise StrettoError("Tuning needs optuna: pip install 'stretto[tune]'.")
    if not paths:
        raise StrettoError("Name a file, a folder of images or a run to tune on.")
    if out.suffix.lower() != ".toml" or out.is_dir() or not out.absolute().parent.is_dir():
        raise StrettoError(f"--out must name a .toml file in a folder that exists, not {out}.")
    if out.exists():
        try:
            stated_settings(out)
        except StrettoError:  # It may be a rig file.
            raise StrettoError(
                f"{out} holds something other than settings. Change --out."
            ) from None
    if asked.front and asked.front.suffix.lower() not in _PLOTS:
        raise StrettoError(f"--front must name an .svg, .pdf or .png file, not {asked.front}.")
    if asked.trials is not None and asked.trials < 1:
        raise StrettoError(f"--trials must be 1 or more, not {asked.trials}.")


def _report(tuned: "Tuned", rate: float | None) -> None:
    default, best, chosen = tuned.default, tuned.best, tuned.chosen
    earlier = f", {tuned.resumed:,} of them earlier" * bool(tuned.resumed)
    say(f"{'Trials':<13}{tuned.trials:,}{earlier}; {tuned.pruned:,} were dropped early")
    say(f"{'Held out':<13}{tuned.held_out}\n")
    costs = {"Time a frame": [_time(default), _time(best)]}
    if default.pace.joules and best.pace.joules:
        costs["Energy a frame"] = [_energy(default), _energy(best)]
    say(table({"Default": default.score, "Tuned": best.score}, costs) + "\n")
    if chosen is default:
        say(f"{'Settings':<13}the default's, as the search found none that did better")
    else:
        say(f"{'Settings':<13}{_changes(chosen.settings, default.settings)}")
    say(f"{'Hardware':<13}{_hardware(chosen.settings.launch)}")
    if tuned.recount:
        before, after = tuned.recount
        count, marks = after.hits + after.false, after.hits + after.missed
        line = f"{count:,} landings, with {after.hits:,} of its {marks:,} patterns"
        say(f"{'Recording':<13}{line}; by default {before:,} landings")
        if chosen is not default and after.recall < _FEW_KEPT:
            complain(
                f"These settings miss {after.missed} of the particles that were taken as patterns. "
                "Look at whether those are true, and give true ones as --marks.",
                "Warning",
            )
    if chosen.score.errors > default.score.errors:
        complain("These settings make more errors than the default, which is too slow.", "Warning")
    if chosen.pace.disturbed:
        complain(
            "Other programs were at work, so the times are too long, and less hardware may do. "
            "To time it again, repeat the command with --trials 1.",
            "Note",
        )
    if rate and not chosen.pace.keeps(rate):
        complain(
            f"Nothing that was tried keeps up with {rate:,.0f} frames/s here with time to spare. "
            f"These settings reach {1 / chosen.pace.seconds:,.0f}.",
            "Warning",
        )


def _changes(settings: DetectorSettings, default: DetectorSettings) -> str:
    words = {
        "template": "the spot's own shape as a filter",
        "stages": "the staged pipeline",
        "limits": f"limits on {' and '.join(settings.limits)}",
        "classifier": f"a {settings.classifier and settings.classifier.kind}",
    }
    changes = [
        words.get(name) or f"{name} {getattr(settings, name)}"
        for name in settings.__struct_fields__
        if name != "launch" and getattr(settings, name) != getattr(default, name)
    ]
    return ", ".join(changes)


def _hardware(launch: Launch) -> str:
    cores = f"{launch.cores} core{'s' * (launch.cores != 1)} of " * bool(launch.cores)
    chunk = f", {launch.chunk} frames a launch" * bool(launch.chunk)
    return f"{cores}{runtime_for(Launch(launch.device)).name}{chunk}"


def _time(entry: "Entry") -> str:
    return f"{1e6 * entry.pace.seconds:,.0f} µs"


def _energy(entry: "Entry") -> str:
    return f"{1e3 * (entry.pace.joules or 0):.3g} mJ"
