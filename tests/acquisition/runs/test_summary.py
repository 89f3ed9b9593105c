import pytest
from stretto.acquisition import Interval, Landing, Measurement, Tally
from stretto.acquisition.runs import Summary, summarise


def test_a_summary_reads_as_a_short_table():
    tally = Tally(1200, 0, 1000, 25.0, 100_000, 16_000.0, 100, {"vibration": 3, "gap": 1})
    intervals = [Interval(0, 39, "start"), Interval(100, 179, "vibration")] * 2
    assert str(summarise([tally], intervals)).splitlines() == [
        "Landings     100 confirmed",
        "Rate         250 ± 25 per s per mm²",
        "Valid time   25.0 s (1,000 of 1,200 frames)",
        "Valid area   0.0160 mm² (100,000 pixels)",
        "Withdrawn    4 (vibration: 3, gap: 1)",
        "Spoiled      6.0 s (vibration: 4.0 s, start: 2.0 s)",
        "Frames lost  none",
    ]


def test_the_rate_divides_by_each_stretch_s_own_time_and_area():
    tallies = [
        Tally(100, 0, 100, 10.0, 1, 1e6, 10),
        Tally(100, 0, 100, 30.0, 1, 3e6, 90),
        Tally(frames=50),
    ]
    summary = summarise(tallies)
    assert (summary.rate, summary.rate_error) == pytest.approx((1.0, 0.1))


def test_without_times_or_a_pixel_size_the_units_are_frames_and_pixels():
    summary = summarise([Tally(600, 0, 500, None, 250_000, None, 4)], [Interval(0, 99, "dark")])
    assert summary.rate_text == "32 ± 16 per 1,000 frames per megapixel"
    assert "Spoiled      100 frames (dark)" in str(summary)


def test_a_blank_gets_an_upper_limit_and_no_valid_time_gets_no_rate():
    assert summarise([Tally(10, 0, 10, 2.0, 1, 1e6)]).rate_text.startswith("under 1.5 per s")
    assert summarise([Tally(frames=10)]).rate is None
    assert "no time was valid" in str(summarise([]))


def test_the_mean_rate_of_several_liquids_says_that_it_is_one():
    liquids = [Measurement(1, "buffer"), Measurement(2, "stock")]
    assert "all liquids together" in str(Summary(measurements=liquids))
    assert "all liquids together" not in str(Summary(measurements=liquids[:1]))


def test_a_landing_and_a_tally_print_as_one_short_line():
    landing = Landing(7, "withdrawn", 394, 107.417, 3.0, -0.0551, 58.9, 2.4, reason="gap")
    assert (
        str(landing)
        == "Landing 7, withdrawn (gap): frame 394, x = 107.4, y = 3.0, contrast -5.51 %"
    )
    tally = Tally(1200, 0, 1000, 25.0, 100_000, 16_000.0, 100)
    assert str(tally) == "100 confirmed in 1,000 valid frames of 1,200: 250 ± 25 per s per mm²"


def test_a_run_that_only_recorded_tells_of_its_lost_frames():
    summary = Summary(outcome="completed", lost={"camera": 3}, recorded=47)
    assert str(summary).splitlines()[1:] == ["Frames lost  3 (camera)", "Recorded     47 frames"]
