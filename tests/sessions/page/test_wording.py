from stretto.devices import Event
from stretto.sessions.page.wording import Log, line_of


def test_many_clips_make_one_short_line_and_push_no_warning_out_of_the_log():
    log = Log()
    log.add(line_of(Event(0, 0, "warning", "recorder", {"message": "the disk is slow"})))
    for number in range(1, 500):
        clip = {"frame": number, "file": "clips/0001.tif", "frames": [*range(200)]}
        log.add(line_of(Event(number, number / 100, "clip", "reactions", clip)))
    assert [line.text for line in log.after(-1)] == [
        "the disk is slow",
        "saved a clip of frame 499 in clips/0001.tif",
    ]
