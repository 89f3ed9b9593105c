"""Manual devices under `stretto run` and `open_rig`, at a real terminal and without one."""

import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from server import STRETTO
from stretto.acquisition.runs import open_run
from terminal import heard, on_a_terminal

RUN = [STRETTO, "run", "p.py", "--rig", "rig.toml", "--out", "run"]
RIG = '[laser]\ndriver = "manual-laser"\n[bath]\ndriver = "manual-bath"\n'
ON = 'await rig.laser.power.set("5 mW")\nawait rig.laser.on()\n'


@pytest.fixture
def write(tmp_path, monkeypatch):
    def write(body):
        body = textwrap.indent(body, "    ")
        Path("p.py").write_text(f"import os, time, trio\nasync def protocol(rig):\n{body}")

    monkeypatch.chdir(tmp_path)
    Path("rig.toml").write_text(RIG)
    return write


class Terminal:
    def __init__(self, command):
        self.process, self.far = on_a_terminal(command)
        self.screen, self.seen = "", 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.far.close()

    def expect(self, text):
        while text not in self.screen[self.seen :]:
            self.screen += heard(self.far).decode(errors="replace")
        self.seen = self.screen.index(text, self.seen) + len(text)

    def answer(self, question, keys):
        self.expect(question)
        self.expect("> ")
        self.far.write(keys.encode())


def test_questions_are_put_while_the_protocol_blocks_and_after_it_has_ended(write):
    write(
        ON + "async with trio.open_nursery() as nursery:\n"
        "    nursery.start_soon(rig.bath.temperature.get)\n"
        "    await trio.sleep(0.01)\n"
        "    while not os.path.exists('answered'):\n"
        "        time.sleep(0.01)\n"
    )
    with Terminal(RUN) as terminal:
        terminal.expect("Worked by hand: laser, bath. Stretto cannot make a manual device safe")
        terminal.answer("Set its power to 5.0 mW", "\n")
        terminal.answer("Switch it on", "\n")
        terminal.answer("What is its temperature", "warm\n")
        terminal.answer("'warm' is not a number", "24.5\n")
        Path("answered").touch()
        terminal.answer("Switch it off NOW", "off\n")
        terminal.expect("The run is in")
        assert terminal.process.wait() == 0
    events = open_run("run").events
    answers = [data["answer"] for data in events["data"][events["kind"] == "answer"]]
    assert answers == ["", "", "warm", "24.5", "off"]


def test_ctrl_c_withdraws_a_question_and_a_second_gives_up_loudly(write):
    write(ON)
    with Terminal(RUN) as terminal:
        terminal.answer("Set its power", "\n")
        terminal.answer("Switch it on", "\x03")
        terminal.answer("Switch it off NOW", "\x03")
        terminal.expect("LASER MAY STILL BE ON")
        assert terminal.process.wait() == 3


@pytest.mark.parametrize(
    ("typed", "status", "message"),
    [("", 1, "laser.power: nobody can answer"), ("\n\n", 3, "LASER MAY STILL BE ON")],
)
def test_it_fails_clearly_where_nobody_can_answer(write, typed, status, message):
    write(ON)
    done = subprocess.run(RUN, input=typed, capture_output=True, text=True)
    assert (done.returncode, message in done.stderr) == (status, True), done.stderr


def test_under_nohup_it_says_what_to_do_instead(write):
    write(ON)
    with Path("nothing").open("w") as unreadable:  # as nohup leaves standard input
        done = subprocess.run(RUN, stdin=unreadable, capture_output=True, text=True)
    assert done.returncode == 1 and "as under nohup; run it in a terminal or tmux" in done.stderr


def test_a_rig_that_is_killed_leaves_the_person_a_warning(write):
    Path("mortal.py").write_text(
        "import os\nfrom stretto.devices import *\nclass Mortal(Device):\n"
        "    @command()\n    async def die(self): os.kill(os.getpid(), 9)"
    )
    Path("rig.toml").write_text(RIG + '[mortal]\ndriver = "mortal:Mortal"')
    write(ON + "await rig.mortal.die()")
    done = subprocess.run(RUN, input="\n\n", capture_output=True, text=True)
    assert (done.returncode, "LASER MAY STILL BE ON" in done.stderr) == (3, True), done.stderr
    assert "BATH" not in done.stderr


def test_open_rig_asks_at_its_own_terminal_even_if_errors_go_to_a_log(write):
    write(ON + "print('It reads', await rig.bath.temperature.get())")
    program = (
        "import trio, p\nfrom stretto.sessions import open_rig\n"
        "async def main():\n"
        "    async with open_rig('rig.toml', out='run') as rig:\n"
        "        await p.protocol(rig)\n"
        "trio.run(main)"
    )
    with Terminal(["sh", "-c", 'exec "$@" 2>log', "sh", sys.executable, "-c", program]) as terminal:
        terminal.expect("cannot make a manual device safe")
        terminal.answer("Set its power", "\n")
        terminal.answer("Switch it on", "\n")
        terminal.answer("What is its temperature", "300 K\n")
        terminal.expect("It reads 26.85 °C")
        terminal.answer("Switch it off NOW", "off\n")
        assert terminal.process.wait() == 0
