import subprocess
import sys
from pathlib import Path

import pytest

WARM_UP = """
from stretto.processing.landings import Detector
from stretto.processing.statistics import Meter
Detector((64, 64), "u2"), Meter((64, 64), "u2", 4095)
"""


@pytest.fixture(scope="session")
def shared():
    """Outside data, kept beside the checkout and never in it."""
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("no outside data beside the checkout")
    return folder


def pytest_sessionstart(session):
    """Compiles the usual kernels once, or each worker's first test would wait for its own."""
    if session.config.getoption("numprocesses", 0) and not hasattr(session.config, "workerinput"):
        subprocess.run([sys.executable, "-c", WARM_UP], capture_output=True)
