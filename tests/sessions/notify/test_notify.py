import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from stretto.devices import StrettoError
from stretto.sessions.cli.commands.notify import notify
from stretto.sessions.notify.triage import SPACING, Triage

HOSTILE = "$(touch owned) `touch owned` \x1b[2J\n~!touch owned"


@pytest.fixture
def hook():
    """Keeps what is posted to it, and answers with its `status`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.heard.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(server.status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.heard, server.status = [], 204
        server.table = f'[notify]\nwebhook = "http://127.0.0.1:{server.server_port}/s3cret"\n'
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def equip(lab, table):
    with (lab.folder / "rig.toml").open("a") as rig:
        rig.write(table)
    return lab


def test_a_pause_a_failure_and_a_laser_left_on_are_told_but_no_secret_is_kept(lab, hook):
    body = f"""
    await rig.protocol.pause("a bubble")
    while not pathlib.Path("told").exists():
        await trio.sleep(0.02)
    pathlib.Path("laser.stuck").touch()
    raise ValueError({HOSTILE!r})
    """
    equip(lab, hook.table + 'command = ["sh", "-c", "cat >> told"]\nafter = "0 s"\n')
    assert lab.unguarded().start(body).finish() == 3
    waiting, *rest = hook.heard
    assert (waiting["kind"], waiting["run"]) == ("waiting", str(lab.run.path))
    assert "It is paused: a bubble" in waiting["text"]
    text = "\n".join(message["text"] for message in rest)
    assert rest[0]["kind"] == "unsafe"
    assert text.count("DANGER: LASER MAY STILL BE ON") == text.count("ValueError: $(touch") == 1
    told = (lab.folder / "told").read_text()
    assert all(message["text"] in told for message in hook.heard)
    assert "is left on" not in told and "stretto run --resume" in told
    assert "\x1b" not in told and "\n~" not in told and not (lab.folder / "owned").exists()
    assert b"s3cret" not in (lab.run.path / "journal.sqlite").read_bytes()


def test_the_death_of_the_rig_and_its_command_is_told_with_what_the_guardian_did(lab, hook):
    body = 'await rig.protocol.pause("a bubble"); await trio.sleep(100)'
    equip(lab, f'{hook.table}after = "0 s"').start(body)
    lab.wait_for(lambda: hook.heard)  # so the sentry, which nothing waits for, knows of the run
    lab.kill("rig", "command")
    lab.finish()
    assert len(hook.heard) == 2, lab.err
    kind, text = hook.heard[1]["kind"], hook.heard[1]["text"]
    assert kind == "failed"
    assert "The rig's process died. The guardian made safe: laser, pump." in text
    assert f'stretto run --resume "{lab.folder.resolve() / "run"}"' in text


@pytest.mark.parametrize("status", [200, 302, 500])
def test_the_trial_says_whether_the_message_has_arrived(tmp_path, hook, capsys, status):
    (rig := tmp_path / "rig.toml").write_text(hook.table)
    hook.status = status
    assert notify("ünï", rig=rig) == (status != 200)
    said = "".join(capsys.readouterr())
    assert ("Sent to" if status == 200 else f"127.0.0.1: HTTP Error {status}") in said
    assert "s3cret" not in said
    assert [(m["kind"], m["text"][-3:]) for m in hook.heard] == [("test", "ünï")]


@pytest.mark.parametrize(
    ("table", "says"),
    [
        ("", "needs a command"),
        ('command = "mail me"', r'as a list: \["mail","me"\]'),
        ('command = ["rig.toml"]', r"chmod \+x"),
        ('command = ["true"]\ncompleted = "yes"', "true or false"),
        ('command = ["mail me"]', "item of its own"),
        ('webhok = "http://localhost"', "Did you mean 'webhook'"),
        ('webhook = "file:///s3cret"', "must be an http"),
        ('webhook = "http://localhost/s3cret "', "must be an http"),
        ('webhook = "http://a..localhost/s3cret"', "must be an http"),
        ('command = ["true"]\nafter = "5 mW"', "mW"),
    ],
)
def test_a_slip_in_the_table_is_refused(tmp_path, table, says):
    (rig := tmp_path / "rig.toml").write_text(f"[notify]\n{table}")
    with pytest.raises(StrettoError, match=says) as error:
        notify(rig=rig)
    assert "[notify]" in str(error.value) and "s3cret" not in str(error.value)


def messages(*events, completed=False, way_on=""):
    """Plays events, each with its time, and gives each message with its own."""
    triage, sent = Triage(300, completed), []
    triage.way_on = way_on
    for now, *event in *events, (1e6, "safe", "", {}):
        while (due := triage.due) <= now:
            if message := triage.message(due):
                sent.append((due, message.kind, message.text))
        triage.hear(*event, now)
    return sent


def test_what_a_person_has_done_or_seen_to_is_not_told():
    assert not messages(
        (0, "pause", "protocol", {"reason": "by hand"}),
        (1, "question", "0", {"message": "Ready?"}),
        (2, "stopped", "ada/line 3", {"outcome": "failed", "message": "typo", "undo": ["x.off"]}),
        (3, "warning", "counter", {"message": "waiting for the detector to be compiled"}),
        (299, "resume", "protocol", {}),
        (300, "answer", "0", {}),
        (400, "end", "session", {"outcome": "interrupted", "message": "Stopped by Ctrl-C."}),
        (500, "end", "session", {"outcome": "completed", "message": ""}),
    )


def test_a_good_end_is_told_only_on_request():
    good, bad = ((0, "over", "session", {"outcome": end}) for end in ("completed", "interrupted"))
    assert messages(good, completed=True) == [(1, "completed", "The run has completed.")]
    assert not messages(good) and not messages(bad, completed=True)


def test_a_run_that_has_failed_is_told_with_the_state_of_the_rig_and_the_way_on():
    end = 0, "end", "session", {"outcome": "failed", "message": "Killed."}
    assert messages(end, end, way_on="\nResume it.") == [
        (1, "failed", "The run has failed. Killed.\nNo laser or pump is left on.\nResume it.")
    ]
    assert messages(end) == [(1, "failed", "The run has failed. Killed.")]  # a server works on


def test_an_open_question_a_lost_client_and_a_closed_terminal_are_told():
    assert messages(
        (0, "question", "0", {"message": "Ready?"}),
        (400, "stopped", "ada", {"outcome": "failed", "message": "Lost.", "undo": ["laser.off"]}),
        (500, "end", "session", {"outcome": "interrupted", "message": "Stopped by SIGHUP."}),
    ) == [
        (301, "waiting", "It waits for an answer: Ready?"),
        (401, "failed", "The work of ada was stopped. Lost."),
        (501, "interrupted", "The run has ended early. Stopped by SIGHUP."),
    ]


def test_a_flood_makes_a_message_a_minute_but_danger_does_not_wait():
    flood = [(n / 10, "halt", "server", {"message": f"Fault {n}."}) for n in range(1000)]
    danger = 100, "unsafe", "laser", {"message": "LASER MAY STILL BE ON."}
    first, second, third = messages(*flood, danger, danger)
    assert second[0] - first[0] == SPACING
    assert third[:2] == (101, "unsafe") and third[2].startswith("DANGER: LASER")
    assert third[2].count("\n") < 10
