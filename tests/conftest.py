import compileall
import os
import subprocess
import sys
from pathlib import Path

import pytest

# The tests start hundreds of processes, and in each OpenBLAS's idle threads would spin for 0.1 s.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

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
    """Compiles the usual kernels and the source once, or each process would do so itself."""
    if session.config.getoption("numprocesses", 0) and not hasattr(session.config, "workerinput"):
        for part in ("devices", "acquisition", "processing", "control", "sessions"):
            compileall.compile_dir(session.config.rootpath / part, quiet=2)
        subprocess.run([sys.executable, "-c", WARM_UP], capture_output=True)
