import shutil
import sys
from pathlib import Path

import pytest

PARTS = Path(__file__).with_name("parts.py")
RIG = """
[camera]
driver = "parts:Numbered"
[film]
driver = "parts:Numbered"
count = 120
[reel]
driver = "parts:Numbered"
count = 120
[flood]
driver = "parts:Numbered"
count = 4000
pause = 0
[exposure]
camera = "eye"
[counter]
camera = "eye"
[bench]
driver = "simulated-bench"
[eye]
driver = "simulated-camera"
shape = [48, 64]
[laser]
driver = "simulated-laser"
limits.power = ["0 mW", "40 mW"]
[lamp]
driver = "drivers:FileLaser"
[pump]
driver = "simulated-pump"
[bath]
driver = "simulated-bath"
[stage]
driver = "simulated-stage"
[shutter]
driver = "simulated-shutter"
[valve]
driver = "simulated-valve"
[heater]
driver = "parts:Heater"
"""


@pytest.fixture(scope="session")
def parts():
    sys.path.append(str(PARTS.parent))
    return __import__("parts")


@pytest.fixture(scope="session")
def new_camera_pc(new_server):
    def new(folder, *options, **where):
        shutil.copy(PARTS, folder)
        server = new_server(folder, RIG, **where)
        server.options += ["--graph", "parts:graph", *options]
        return server

    return new


@pytest.fixture(scope="session")
def pc(new_camera_pc, tmp_path_factory):
    with new_camera_pc(tmp_path_factory.mktemp("pc")) as server:
        yield server
    assert "Traceback" not in server.err, server.err
