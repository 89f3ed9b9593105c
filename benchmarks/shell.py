"""Times `stretto shell` through a pseudo-terminal: its start, and keys while frames are counted.

    python benchmarks/shell.py [--rig FILE] [--starts N] [--keys N]

The simulated camera is asked for more frames than it can make, so acquisition is at full rate.
"""

import argparse
import random
import statistics
import tempfile
import time
from pathlib import Path

from terminal import Terminal

FULL_RATE = """\
rig.laser.on(); rig.pump.start()
rig.camera.exposure.set("0.2 ms"); rig.camera.frame_rate.set("5000 Hz")
rig.counter.start(record=False)"""
LINE = 'rig.laser.power.set("10 mW")  # and some more to type'


def start(folder, args):
    """Seconds to the prompt, and to the rig's first answer."""
    began = time.perf_counter()
    with Terminal(folder, *args) as terminal:
        terminal.ready()
        prompt = time.perf_counter() - began
        terminal.press("rig.laser.state.get()\r")
        terminal.see("^'off'")
        answer = time.perf_counter() - began
        terminal.press("\x04")
        terminal.finish()
    return prompt, answer


def echoes(folder, args, count):
    """Seconds from each key to its letter on the screen, and the status bar meanwhile."""
    times = []
    with Terminal(folder, *args) as terminal:
        terminal.run(FULL_RATE)
        terminal.see(r"[1-9]\d+ frames/s")
        for index in range(count):
            typed = LINE[: index % len(LINE) + 1]
            if len(typed) == 1 and index:
                terminal.press("\x03")
                terminal.ready()
            time.sleep(random.uniform(0.02, 0.08))
            began = time.perf_counter()
            terminal.press(typed[-1])
            terminal.until(lambda: terminal.screen.cursor.x == 4 + len(typed))  # noqa: B023
            times.append(time.perf_counter() - began)
        bar = terminal.see(r".* frames/s.*")[0]
        terminal.press("\x03\x04")
        terminal.finish()
    return sorted(times), bar


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rig", type=Path)
    parser.add_argument("--starts", type=int, default=5)
    parser.add_argument("--keys", type=int, default=200)
    options = parser.parse_args()
    args = ["--rig", str(options.rig.resolve())] if options.rig else []
    with tempfile.TemporaryDirectory() as folder:
        prompts, answers = zip(*(start(folder, args) for _ in range(options.starts)), strict=True)
        for name, times in (("prompt", prompts), ("first answer", answers)):
            print(
                f"Start to {name}: median {statistics.median(times):.2f} s, best {min(times):.2f} s"
            )
        times, bar = echoes(folder, args, options.keys)
    median, p99, worst = (1e3 * times[int(q * (len(times) - 1))] for q in (0.5, 0.99, 1))
    print(
        f"Key to echo: median {median:.1f} ms, p99 {p99:.1f} ms, worst {worst:.1f} ms, with\n{bar}"
    )


if __name__ == "__main__":
    main()
