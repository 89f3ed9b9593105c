import re

import numpy as np
import pytest
from lxml import html
from stretto.acquisition import StrettoError
from stretto.acquisition.report import report_html, write_report
from stretto.acquisition.report.drawing import thinned
from stretto.acquisition.report.story import troubles


@pytest.fixture(scope="module")
def page(run):
    return html.fromstring(report_html(run).encode())


def words(element):
    return " ".join(" ".join(element.itertext()).split())


def section(page, heading):
    return words(page.xpath("//section[.//h2 = $heading]", heading=heading)[0])


def test_problems_come_first_and_repeats_are_counted(page):
    assert page.xpath("//h2/text()") == [
        *("Problems", "Count over time", "Measurements", "Steps and pauses"),
        *("Devices", "Scans", "Protocol", "Rig and versions"),
    ]
    problems = section(page, "Problems")
    assert "after it had failed: The pump stalled." in problems
    assert "Frames lost: 3 (camera)" in problems
    assert re.search(r"3.5 s Warning pump =1\+1 .* 3$", problems)


def test_results_steps_and_readings_are_stated_and_plotted(page):
    assert "4 confirmed landings" in words(page)
    assert "not counted: vibration" in section(page, "Count over time")
    assert "2 1.5 s 50 count 68,587 ± 48,498" in section(page, "Measurements")
    steps = section(page, "Steps and pauses")
    assert steps.endswith("3.0 s 1.0 s Paused door open 0.5 s 3.0 s Rinse unfinished")
    assert "bath.temperature -2.5 21 -2.5 degC 2" in section(page, "Devices")
    assert "stage.y (mm)" in section(page, "Scans")
    assert len(page.xpath("//svg")) == 6


def test_it_needs_nothing_else_and_users_text_stays_text(page):
    assert not page.xpath("//script | //link | //b[. = '\"µ\"']")
    links = page.xpath("//@*[name() = 'src' or contains(name(), 'href')]")
    assert links and all(link.startswith(("#", "data:image/png")) for link in links)
    assert page.findtext(".//h1") == "a <run> & µ"
    for heading in "Measurements", "Steps and pauses", "Scans", "Protocol", "Rig and versions":
        assert '=1+1 <b>"µ"</b> &amp; $x^$ ]]> \ufffd[2J' in section(page, heading)


def test_a_long_live_run_that_never_counted_gives_a_short_report(writer, tmp_path):
    for kind, source in ("reading", "bath.temperature"), ("step", "protocol"):
        writer.tell((n, kind, source, {"value": n % 7, "title": "Wait"}) for n in range(5000))
    writer.sync()
    write_report(writer.path, out := tmp_path / "a.html")
    text = out.read_text(encoding="utf-8")
    assert "Still running" in text and "and 4,600 more" in text and len(text) < 200_000
    with pytest.raises(StrettoError, match="already exists"):
        write_report(writer.path, out)


def test_thinning_keeps_every_spike_and_both_ends():
    x, y = np.arange(100_000.0), np.zeros(100_000)
    y[[777, 50_001, 60_000]] = 5, -3, np.nan
    few_x, few_y = thinned(x, y)
    assert len(few_x) < 2000 and {0, 777, 50_001, 99_999} <= set(few_x)
    assert (np.nanmin(few_y), np.nanmax(few_y)) == (-3, 5)


def test_a_flood_of_warnings_hides_nothing_graver():
    flood = [(n, "warning", "pump", {"message": f"bubble {n}"}) for n in range(100)]
    found = troubles([*flood, (100, "unsafe", "laser", {"error": "no reply"})])
    assert (found[0].text, len(found), found[-1].count) == ("no reply", 14, 88)
