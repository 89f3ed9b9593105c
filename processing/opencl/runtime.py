"""A device with its context and compiled programs."""

import functools
import os
import threading
import warnings

import numpy as np
import pyopencl as cl

from ...acquisition import page_aligned
from .choice import choose, describe

_OPTIONS = ["-cl-denorms-are-zero", "-w"]


class Runtime:
    """One OpenCL device. Any thread may use it; each graph has its own queues."""

    def __init__(self, device: cl.Device) -> None:
        self.device = device
        self.name = describe(device)
        self.context = cl.Context([device])
        self.is_cpu = device.type & (cl.device_type.CPU | cl.device_type.GPU) == cl.device_type.CPU
        self._programs: dict[str, cl.Program] = {}
        self._building = threading.Lock()

    def buffer(self, size: int) -> cl.Buffer:
        """Memory for kernels. On a CPU it is the host's own, in huge pages."""
        if not self.is_cpu:
            return cl.Buffer(self.context, cl.mem_flags.READ_WRITE, size)
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR
        return cl.Buffer(self.context, flags, hostbuf=page_aligned((size,), np.uint8))

    def program(self, source: str) -> cl.Program:
        """Loads each source once for each process. pyopencl or the driver keeps it on disk."""
        with self._building, warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)
            if source not in self._programs:
                self._programs[source] = cl.Program(self.context, source).build(_OPTIONS)
            return self._programs[source]


def runtime(device: str | None = None) -> Runtime:
    """The best working device whose name holds `device`, by default `$STRETTO_DEVICE`.

    A GPU comes first, then the system's CPU runtime, then the one that pip installed.
    """
    with _choosing:
        return _runtime(os.environ.get("STRETTO_DEVICE", "") if device is None else device)


_choosing = threading.Lock()


@functools.cache
def _runtime(wanted: str) -> Runtime:
    return Runtime(choose(wanted))
