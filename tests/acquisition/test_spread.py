import re

import numpy as np
import pytest
from stretto.acquisition import (
    Coverage,
    Findings,
    Landing,
    Measurement,
    Region,
    Spread,
    Tally,
    bare_patches,
)
from stretto.acquisition.calibration import calibrate
from stretto.acquisition.ring import Ring
from stretto.acquisition.runs import Recount, Run, RunWriter, Span
from stretto.control.experiments.lookout import Lookout
from stretto.devices import Event

SHAPE = 120, 400
Y, X = np.indices(SHAPE)
WHOLE = Tally(valid_area_px=X.size)
BUBBLE = np.hypot(X - 250, Y - 60) < 55


def places(density, count, seed=0):
    chances = (density / density.sum()).ravel()
    return np.divmod(np.random.default_rng(seed).choice(X.size, count, p=chances), SHAPE[1])[::-1]


def landed(density, count=300, mask=(), regions=None, seed=0):
    spread = Spread(SHAPE, mask, regions or {})
    spread.add(*places(density, count, seed))
    return spread


@pytest.mark.parametrize("density", [1.0 * ~BUBBLE, np.where(X < 200, 1, 0.2)])
def test_a_bare_patch_is_named_with_the_rate_beside_it_and_masking_it_ends_that(density):
    [flag] = bare_patches([(landed(density, 600), WHOLE)])
    times, *mask = re.search(r"([\d.]+) times.* (\d+),(\d+),(\d+),(\d+)", flag).groups()
    assert float(times) * density.mean() == pytest.approx(1, abs=0.07)
    x, y, width, height = mask = [*map(int, mask)]
    density = density.copy()
    density[y : y + height, x : x + width] = 0
    rest = Tally(valid_area_px=X.size - width * height)
    assert not bare_patches([(landed(density, 600, [mask]), rest)])


@pytest.mark.parametrize("density", [X * 0 + 1, 3 ** (X / 400), (X + 12) ** (-1 / 3), 1 + Y / 60])
def test_chance_and_smooth_slopes_are_no_bare_patch(density):
    for seed, count in enumerate([0, 3, 20, 60, 200, 1000, 50_000]):
        assert not bare_patches([(landed(density, count, seed=seed), WHOLE)])


def test_area_that_is_not_valid_and_a_reference_region_may_be_bare():
    assert not bare_patches([(landed(~BUBBLE), Tally(valid_area_px=(~BUBBLE).sum()))])
    regions = {"reference": [(0, 0, 150, 120)], "antibody": [(150, 0, 250, 120)]}
    areas = {"reference": Region(0, 150 * 120), "antibody": Region(0, 250 * 120)}
    tally = Tally(valid_area_px=X.size, regions=areas)
    assert not bare_patches([(landed(X >= 150, regions=regions), tally)])
    [flag] = bare_patches([(landed((X >= 150) & ~BUBBLE, regions=regions), tally)])
    assert "of 'antibody'" in flag


def test_stretches_too_short_to_tell_add_up():
    stretches = [(landed(~BUBBLE, 20, seed=seed), WHOLE) for seed in range(10)]
    assert not bare_patches(stretches[:1]) and bare_patches(stretches)


def test_a_live_counting_warns_once():
    warnings = []
    lookout = Lookout(Spread(SHAPE, (), {}), warnings.append)
    for n, (x, y) in enumerate(zip(*places(~BUBBLE, 400), strict=True)):
        states = [Landing(n, state, n, x, y, 0.1, 9, 2) for state in ("provisional", "confirmed")]
        lookout.hear(Findings(Tally(valid_area_px=X.size, confirmed=n + 1), states))
    assert len(warnings) == 1 and warnings[0].startswith("bare patch")


def test_a_runs_results_are_flagged_alike_anew_and_a_calibration_keeps_them(tmp_path, monkeypatch):
    monkeypatch.setattr(Run, "draw", lambda *_: None)
    liquids = {0: X >= 0, 20: ~BUBBLE, 200: ~BUBBLE, 400: ~BUBBLE, 300: X >= 0}
    found = []
    with (
        RunWriter(tmp_path / "run") as writer,
        Ring(SHAPE, "uint16", 8) as ring,
        writer.counting(ring, {}, record=False) as counting,
    ):
        for n, (count, density) in enumerate(liquids.items(), 1):
            for k, (x, y) in enumerate(np.transpose(places(density, count, n)).tolist()):
                frame = 1000 * n + 1000 * k // count
                found.append(Landing(len(found), "confirmed", frame, x, y, 0.1, 9, 2))
            kind, row = "sample" if count else "blank", {"concentration": f"{count} 1/mL"}
            span = Span(n, 1, 1000 * n, 1000 * n + 999, 0, None, 1000, 10, X.size)
            writer.measurement(Measurement(n, f"{count}", kind, row, "valid time"), [span])
            writer.event(Event(n, 0, "conditions", "counter", {"measurement": n, "values": {}}))
        tally = Tally(5000, 0, 5000, 50.0, X.size, None, len(found))
        findings = Findings(tally, found, coverage=[Coverage(1000, 5999, 50.0, X.size)])
        counting.add(findings)
    run = Run(tmp_path / "run")
    flags = [one.flags for one in run.measurements]
    assert [*map(len, flags)] == [0, 0, 1, 1, 0] and "bare patch" in run.summary.flags[0]
    recount = Recount(run)
    recount.hear(1, findings, None, lambda: Spread(SHAPE, (), {}))
    assert [one.flags for one in recount.measurements()] == flags
    calibration = calibrate([run])
    assert not any(point.left_out for point in calibration.points)
    assert calibration.notes[0].startswith("Kept '200' in run, with a bare patch")
