"""A served rig in real processes, with keys of its own."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from stretto.acquisition.runs import open_run
from stretto.sessions import connect
from stretto.sessions.remote import Keyring

STRETTO = str(Path(sys.executable).with_name("stretto"))
DRIVERS = """
import pathlib
from stretto.devices import *

class Switch:
    guarded = False
    async def _switch(self, on):
        file = pathlib.Path(f"{self.name}.on")
        file.touch() if on else file.unlink(missing_ok=True)

class FileLaser(Switch, Laser):
    def __init__(self):
        super().__init__()
        self.power = Setting(unit="mW", value=1.0)

class FilePump(Switch, Pump):
    def __init__(self):
        super().__init__("1 mL")
        self.rate = Setting(unit="uL/min", value=60.0)

class Clicker(Device):
    guarded = False
    def __init__(self):
        super().__init__()
        self.clicks = Reading(value=0)
        self.door = Setting(unit="", value=1.0)
    @command()
    async def click(self, echo=None):
        self.clicks.update(self.clicks.value + 1)
        return echo
    async def undeclared(self):
        self.clicks.update(-1)
"""
RIG = """
[laser]
driver = "drivers:FileLaser"
limits.power = ["0 mW", "40 mW"]
[pump]
driver = "drivers:FilePump"
[clicker]
driver = "drivers:Clicker"
[interlocks.lid]
output = "laser"
reading = "clicker.door"
equals = 1
"""


class Server:
    """`stretto serve` in a folder. Its outputs show as files, such as `laser.on`."""

    def __init__(self, folder, rig=RIG, prefix=(), bind="127.0.0.1"):
        self.folder, self.port, self.prefix, self.bind = folder, 0, prefix, bind
        self.env = os.environ | {"XDG_CONFIG_HOME": str(folder / "config")}
        self.keys = folder / "config/stretto/keys"
        (folder / "drivers.py").write_text(DRIVERS)
        self.options = []
        if rig:
            (folder / "rig.toml").write_text(rig)
            self.options = ["--rig", "rig.toml"]

    def __enter__(self):
        options = [*self.options, "--port", self.port, "--bind", self.bind]
        self.process = self.command("serve", *options, prefix=self.prefix)
        for line in self.process.stdout:
            if found := re.search(r"Serving at (\S+:(\d+))\.", line):
                self.address, self.port = found[1], int(found[2])
                return self
        raise AssertionError(self.process.communicate()[1])

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGTERM)
        self.out, self.err = self.process.communicate(timeout=60)

    def command(self, *args, program=STRETTO, prefix=(), **env):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        return subprocess.Popen(
            [*prefix, program, *map(str, args)],
            cwd=self.folder,
            env=self.env | env,
            text=True,
            start_new_session=True,
            **pipes,
        )

    def connect(self, name=None, role="control", **options):
        """As the server's owner, or as a colleague who is allowed for the occasion."""
        options.setdefault("on_warning", lambda _: None)
        if name is None:
            return connect(self.address, keys=self.keys, **options)
        own, theirs = Keyring(self.keys), Keyring(self.folder / name)
        own.allow(name, theirs.public, role)
        return connect(f"{own.public}@{self.address}", keys=theirs.folder, **options)

    def still_on(self):
        return sorted(path.stem for path in self.folder.glob("*.on"))

    def run(self, name):
        return open_run(self.folder / "runs" / name)

    @staticmethod
    def wait_for(condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.005)


@pytest.fixture(scope="session")
def new_server():
    """The class, for a test that needs another rig (None is the simulated one) or a restart."""
    return Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server")) as server:
        yield server
    assert (server.process.returncode, server.still_on()) == (0, []), server.err
    assert "Traceback" not in server.err
