"""A script that runs one kernel on the device whose platform and device numbers it is given."""

import sys

import numpy as np
import pyopencl as cl

if __name__ == "__main__":
    device = cl.get_platforms()[int(sys.argv[1])].get_devices()[int(sys.argv[2])]
    context = cl.Context([device])
    queue = cl.CommandQueue(context)
    answer = np.zeros(1, np.int32)
    buffer = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, answer.nbytes)
    program = cl.Program(context, "kernel void trial(global int *a) { *a = 7; }").build()
    cl.Kernel(program, "trial")(queue, (1,), None, buffer)
    cl.enqueue_copy(queue, answer, buffer)
    sys.exit(0 if answer[0] == 7 else "a kernel gave a wrong result")
