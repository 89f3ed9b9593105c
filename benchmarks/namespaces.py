"""Network namespaces for tests and benchmarks (Linux). Nothing sent in one can leave it.

Where none can be made, `unittest.SkipTest` is raised, on which pytest skips the test.
"""

import contextlib
import os
import queue
import select
import socket
import subprocess
import sys
import threading
import time
from unittest import SkipTest

_HOLDER = """
import fcntl, os, socket, struct, subprocess, sys
tunnel = os.open("/dev/net/tun", os.O_RDWR)
fcntl.ioctl(tunnel, 0x400454CA, struct.pack("16sH", b"wire", 0x1001))  # TUNSETIFF: bare IP packets
steps = f"address add {sys.argv[1]}/24 dev wire\\nlink set wire mtu 60000 up\\n"
subprocess.run(["ip", "-batch", "-"], input=steps.encode(), check=True)
parent = socket.socket(fileno=0)
socket.send_fds(parent, [b"!"], [tunnel])
parent.recv(1)
"""


def alone():
    """What to put before a command, for it to run with a loopback of its own and nothing else."""
    prefix = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    try:
        subprocess.run([*prefix, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        raise SkipTest("no network namespace can be made here") from None
    return prefix


class Computer:
    """A namespace with the address `ip`. A command runs in it with `prefix` before it."""

    def __init__(self, ip, stack):
        ours, theirs = socket.socketpair()
        with theirs:
            command = [*alone(), sys.executable, "-S", "-c", _HOLDER, ip]
            holder = stack.enter_context(subprocess.Popen(command, stdin=theirs))
        if not (descriptors := socket.recv_fds(stack.enter_context(ours), 1, 1)[1]):
            raise SkipTest("no tunnel can be made in a network namespace here")
        self.ip, self.tunnel = ip, descriptors[0]
        self.prefix = ["nsenter", f"--target={holder.pid}", "-U", "-n", "--preserve-credentials"]
        stack.callback(os.close, self.tunnel)


class Network:
    """Two computers, `near` and `far`, on a cable that carries each packet after `delay` seconds.

    While it is `cut`, packets are lost, and neither side is told.
    """

    def __enter__(self):
        self.delay, self.cut, self._up = 0.0, False, True
        with contextlib.ExitStack() as stack:
            ends = self.near, self.far = Computer("10.9.0.1", stack), Computer("10.9.0.2", stack)
            for source, sink in ends, ends[::-1]:
                packets = queue.SimpleQueue()
                for work, end in (self._deliver, sink), (self._take, source):
                    thread = threading.Thread(target=work, args=[end.tunnel, packets], daemon=True)
                    thread.start()
                    stack.callback(thread.join)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._up = False
        self._stack.close()

    def _take(self, tunnel, packets):
        while self._up:
            if select.select([tunnel], [], [], 0.05)[0]:
                packet = os.read(tunnel, 65536)
                if not self.cut:
                    packets.put((time.monotonic() + self.delay, packet))
        packets.put(None)

    def _deliver(self, tunnel, packets):
        for due, packet in iter(packets.get, None):
            if (early := due - time.monotonic()) > 0:
                time.sleep(early)
            os.write(tunnel, packet)
