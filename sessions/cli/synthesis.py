"""Opens what tuning and synthesis start from, and writes a synthesised movie."""

import dataclasses
import math
from pathlib import Path

from ...acquisition import StrettoError
from ...acquisition.exports.creating import creating
from ...acquisition.runs import is_run
from ...processing.landings import FACTS, DetectorSettings
from ...processing.opencl import runtime
from ...processing.scale import Recording
from ...processing.tuning import read_labels, write_labels
from ...processing.tuning.movies import MARGIN, frames_of, whole
from ...processing.tuning.particles import find_particles
from ...processing.tuning.synthesis import STRENGTHS, save_frames, synthesise
from .exits import complain, say
from .material import Given
from .recordings import Reading
from .stretches import Request, of_movie, of_run

_FEWEST_LANDINGS, _MOST_LANDINGS = 10, 100_000
_MOST_LEAVING, _LEAST_MARGIN = 8, 24  # Particles before the first new one, and frames.


def open_recording(path: Path, given: Given) -> tuple[Recording, DetectorSettings]:
    """With the settings that `stretto detect` would use, but for any that a run had tuned."""
    reading = Reading.of(given)
    averaging = None if given.averaging is None else str(given.averaging)
    request = Request(
        given.polarity, None, None, given.full_scale, given.black_level, averaging, given.mask,
        device=given.device,
    )  # fmt: skip
    stretches = (
        of_run(path, reading, request) if is_run(path) else [of_movie(path, reading, request)]
    )
    recording, settings, counting = max(stretches, key=lambda stretch: stretch.recording.length)
    if len(stretches) > 1:
        complain(f"{path}: only counting {counting}, the longest, is used", "Note")
    return recording, DetectorSettings(**{name: getattr(settings, name) for name in FACTS})


def open_blank(given: Given) -> Recording | None:
    """Whole, and with no search for an averaging."""
    if given.blank is None:
        return None
    whole_file = dataclasses.replace(given, frames=None, averaging=1, mask=None)
    return open_recording(given.blank, whole_file)[0]


def make_movie(
    path: Path,
    given: Given,
    out: Path,
    count: int | None,
    strengths: tuple[float, float] | None,
    seed: int,
) -> None:
    if out.suffix.lower() != ".npy":
        raise StrettoError(f"--out must name a .npy file, not {out}.")
    if not 0 <= (count or 0) <= _MOST_LANDINGS or seed < 0:
        raise StrettoError(f"--landings is from 0 to {_MOST_LANDINGS:,}, and --seed from 0.")
    marks = None if given.marks is None else read_labels(given.marks)
    recording, settings = open_recording(path, given)
    ground = open_blank(given) or recording
    size = ground.length * math.prod(ground.shape) * ground.dtype.itemsize
    with creating(out.with_suffix(".csv")) as listing, creating(out, size) as draft:
        whole(recording, marks or (), settings)
        particles = find_particles(recording, settings, runtime(given.device), marks)
        spots, margin = particles.spots, min(MARGIN * settings.averaging, ground.length // 4)
        rate = particles.density * math.prod(recording.shape)
        if count is None:
            count = max(round(rate * ground.length), _FEWEST_LANDINGS)
        # The detector takes a movie in which particles mostly leave for one of the other polarity.
        if not given.blank and rate * margin > _MOST_LEAVING:
            margin = min(margin, _LEAST_MARGIN * settings.averaging)
        if not given.blank and (
            rate * ground.length > 2 * count + 4 or rate * margin > 2 * _MOST_LEAVING
        ):
            raise StrettoError(
                f"{path} has too many landings, about {rate * ground.length:,.0f}, to be the blank "
                f"for {count:,} new ones. Give a --blank, or more --landings."
            )
        with ground.open() as read:
            frames = frames_of(ground, read, range(ground.length), [], backwards=not given.blank)
            times, strengths = range(margin, ground.length - margin), strengths or STRENGTHS
            movie, labels = synthesise(
                frames, spots, count, times, settings, strengths=strengths, seed=seed
            )
            save_frames(draft, movie)
        write_labels(listing, labels)
    low, high = (100 * each(abs(spots.contrasts)) for each in (min, max))
    found = "found" if marks is None else "marked"
    say(f"{'Patterns':<13}{len(spots.shapes)} {found}, with contrasts of {low:.2g} to {high:.2g} %")
    say(f"{'Frames':<13}{ground.length:,} of {ground.name}" + ", backwards" * (not given.blank))
    say(f"{'Written':<13}{out}, and its {count:,} labels in {out.with_suffix('.csv')}")
