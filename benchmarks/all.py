"""Runs the benchmarks one after another, each beside the peers that are at hand.

python benchmarks/all.py [NAME ...] [--peers PYTHON] [--piscat PYTHON] [--list]

Without names, it runs those on speed, which takes about half an hour on two cores. The long ones on
quality and faults run only when named. PYTHON is an interpreter that has the peers: bluesky,
ophyd-async, caproto, qcodes, Pyro5 and pymmcore-plus; or PiSCAT, whose needs clash with theirs.

The files here that --list does not name are parts of these scripts. The tests use some of them too.
"""

import argparse
import contextlib
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import SkipTest

from namespaces import alone

HERE = Path(__file__).parent
BROADCASTING = "control", "remote"
"""These try EPICS, so they get a network of their own."""
SPEED = {
    "control": "{peers}",
    "scan": "--peer {peers}",
    "remote": "{peers}",
    "frames": "--peer {peers}",
    "ring": "--peer {peers}",
    "serial_line": "",
    "safety": "",
    "startup": "",
    "shell": "",
    "page": "",
    "detection": "",
    "command": "--piscat {piscat}",
    "reading": "",
    "reaction": "--record --page",
    "rig": "",
    "graphs": "",
    "operations": "",
    "compiler": "",
    "classifier": "",
    "scale": "",
    "tomography": "",
    "live_slices": "",
    "runs": "",
    "exports": "{folder}",
    "growth": "",
}
LONG = "quality", "bare", "stages", "tuning", "concentration", "kills", "soak", "week", "platforms"


def main():
    scripts = SPEED | dict.fromkeys(LONG, "")
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("names", nargs="*", default=list(SPEED))
    parser.add_argument("--peers", default=sys.executable)
    parser.add_argument("--piscat", default=sys.executable)
    parser.add_argument("--list", action="store_true")
    options, failed = parser.parse_args(), []
    if unknown := set(options.names) - set(scripts):
        parser.error(f"there is no {', '.join(unknown)}. There are: {', '.join(scripts)}")
    for name in scripts if options.list else options.names:
        script = HERE / f"{name}.py"
        title = script.read_text("utf-8").partition("\n")[0].strip('"')
        print(f"{name:14}{title}" if options.list else f"\n## {name}: {title}", flush=True)
        if options.list:
            continue
        prefix = []
        with contextlib.suppress(SkipTest):  # They then leave EPICS out, and say so.
            prefix = alone() if name in BROADCASTING else []
        with tempfile.TemporaryDirectory() as folder:
            words = [word.format(**vars(options), folder=folder) for word in scripts[name].split()]
            if subprocess.run([*prefix, sys.executable, script, *words]).returncode:
                failed.append(name)
    if failed:
        sys.exit(f"These failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
