import os
import subprocess
import sys

import pytest
from stretto.acquisition import StrettoError
from stretto.processing.opencl import runtime


def test_the_debugger_is_never_the_default():
    assert "oclgrind" not in runtime("").name.lower()


def test_an_unknown_device_is_refused_with_those_that_exist():
    with pytest.raises(StrettoError, match="'abacus'") as refusal:
        runtime("abacus")
    assert runtime().name in str(refusal.value)


def test_a_runtime_that_aborts_is_survived_and_the_remedy_is_named(tmp_path):
    try:
        runtime("3.0-rc2")
    except StrettoError:
        pytest.skip("needs the runtime from pip")
    # Without a linker on the path, that runtime aborts the process at its first launch.
    script = "from stretto.processing.opencl import runtime; runtime('3.0-rc2')"
    environment = os.environ | {"PATH": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    child = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True
    )
    assert child.returncode == 1
    assert "failed a trial" in child.stderr
    assert "apt install pocl-opencl-icd" in child.stderr
