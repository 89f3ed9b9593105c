"""Compiled Python beside hand-written OpenCL, in the same graph and on the same uint16 frames.

python benchmarks/compiler.py [SIDE]

The hand-written kernels use vectors of eight: a band of rows for each work item on a CPU, one
vector on a GPU. Their results must agree, and the kernel's own best time counts.
"""

import sys
import time

import numpy as np
from stretto.acquisition import Batch
from stretto.processing import Graph, frames, kernel
from stretto.processing.graph import Kernel, operation
from stretto.processing.opencl import runtime


@kernel
def stretch(image):
    level = (image - 100.0) / 3000
    if level < 0:
        return 0.0
    return 4.5 * level if level < 0.02 else min(np.sqrt(level), 1.0)


@kernel
def bell(image):
    return np.exp(-(((image - 2000.0) / 900) ** 2))


@kernel(border="nearest")
def slope(image):
    down = float(image[1, 0]) - image[-1, 0]
    across = float(image[0, 1]) - image[0, -1]
    return np.sqrt(down * down + across * across)


@kernel(border="nearest")
def sigma_filter(image):
    total = count = 0.0
    for dy in range(-2, 3):
        for dx in range(-2, 3):
            if abs(float(image[dy, dx]) - image) < 500:
                total += image[dy, dx]
                count += 1
    return total / count


@kernel
def settle(image):
    guess = float(image) + 1
    while guess * guess - image > 1:
        guess = (guess + image / guess) / 2
    return guess


FRAME = """
#define FLOATS(p) WIDEN(LOAD(p))
#if CPU && defined(__clang__)
#define WIDEN(v) __builtin_convertvector(v, float8)
// PoCL's own functions of vectors are calls that take several times as long as these.
INLINE float8 root8(float8 v) {
    UNROLL for (int n = 0; n < 8; n++) v[n] = __builtin_sqrtf(v[n]);
    return v;
}
INLINE float8 exp8(float8 a) {
    a = CLAMP(a, -87 * ONE, 88 * ONE);
    const float8 rounded = a * M_LOG2E_F + 0x1.8p23f, n = rounded - 0x1.8p23f;
    const float8 r = a - n * 0.693359375f + n * 2.12194440e-4f;
    const float8 high = ((r * (1.0f / 5040) + 1.0f / 720) * r + 1.0f / 120) * r + 1.0f / 24;
    const float8 sum = (((high * r + 1.0f / 6) * r + 0.5f) * r + 1) * r + 1;
    return as_float8(as_int8(sum) + (as_int8(rounded) << 23));
}
#else
#define WIDEN(v) convert_float8(v)
#define root8 sqrt
#define exp8 exp
#endif
INLINE float8 PART(edge)(global const ushort *row, int x, int width) {
    float pixels[8];
    for (int n = 0; n < 8; n++) pixels[n] = row[CLAMP(x + n, 0, width - 1)];
    return vload8(0, pixels);
}
#define ROW(dy) (frame + CLAMP(y + (dy), 0, HEIGHT(out) - 1) * width)
#define NEAR(dy, dx) (inner ? FLOATS(ROW(dy) + x + (dx)) : PART(edge)(ROW(dy), x + (dx), width))
INLINE float8 PART(pixels)(global const ushort *frame, int4 out_layout, int x, int y, bool inner) {
    const int width = WIDTH(out);
    const float8 v = FLOATS(frame + y * width + x);
    BODY
}
STAGE {
    global const ushort *frame = AT(image, ITEM);
    global float *result = AT(out, ITEM);
#if CPU
    for (int y = get_global_id(1) * BAND, end = MIN(y + BAND, HEIGHT(out)); y < end; y++)
        for (int i = 0; i < grid.x; i++)
#else
    EACH(i, y)
#endif
    {
        const float8 v = i > 0 && i < grid.x - 1 ? PART(pixels)(frame, out_layout, 8 * i, y, true)
                                                 : PART(pixels)(frame, out_layout, 8 * i, y, false);
        STORE(v, result + y * WIDTH(out) + 8 * i);
    }
}
"""
BY_HAND = {
    stretch: """
        const float8 level = (v - 100) / 3000, root = root8(level);
        return level < 0 ? ZERO : level < 0.02f ? 4.5f * level : MIN(root, ONE);""",
    bell: "const float8 z = (v - 2000) / 900; return exp8(-z * z);",
    slope: """
        const float8 down = NEAR(1, 0) - NEAR(-1, 0), across = NEAR(0, 1) - NEAR(0, -1);
        return root8(down * down + across * across);""",
    sigma_filter: """
        float8 total = ZERO;
        int8 count = 0;
        UNROLL for (int dy = -2; dy <= 2; dy++) UNROLL for (int dx = -2; dx <= 2; dx++) {
            const float8 other = NEAR(dy, dx);
            const int8 alike = as_float8(as_int8(other - v) & 0x7fffffff) < 500;
            total += as_float8(as_int8(other) & alike);
            count -= alike;
        }
        return total / WIDEN(count);""",
    settle: """
        float8 guess = v + 1;
        for (int8 open; open = guess * guess - v > 1, ANY(open);)
            guess = open ? (guess + v / guess) / 2 : guess;
        return guess;""".replace(
        "ANY(open)", "as_long4(open).x | as_long4(open).y | as_long4(open).z | as_long4(open).w"
    ),
}


@operation(library=False)
def by_hand(image, body):
    rows, columns = image.shape
    band = 64 if runtime().is_cpu else 1
    options = {"defines": {"BAND": band}, "grid": (columns // 8, -(-rows // band))}
    return Kernel("by hand", FRAME.replace("BODY", body), {"image": image}, image.shape, **options)


def kernel_seconds(running, stack):
    running.profile.spans.clear()
    running.stacks(Batch(stack, range(len(stack)), ()))
    return sum(span.seconds for span in running.profile.spans if span.track == "device")


if __name__ == "__main__":
    side = int(sys.argv[1]) if sys.argv[1:] else 1024
    shape = max(2**23 // side**2, 1), side, side
    stack = np.random.default_rng(0).integers(0, 4000, shape, np.uint16)
    print(f"{'ms a frame':16}{'compiled':>10}{'by hand':>10}{'ratio':>8}")
    for function, body in BY_HAND.items():
        graphs = Graph(out=function(frames)), Graph(out=by_hand(frames, body))
        np.testing.assert_allclose(*(graph(stack[:1])["out"] for graph in graphs), 1e-2, 1e-6)
        running = [graph.start(shape[1:], stack.dtype, profile=True) for graph in graphs]
        times, end = [], time.perf_counter() + 3
        while time.perf_counter() < end:
            times.append([kernel_seconds(each, stack) for each in running])
        ours, theirs = 1e3 * np.min(times, axis=0) / len(stack)
        print(f"{function.__name__:16}{ours:10.3f}{theirs:10.3f}{ours / theirs:8.2f}", flush=True)
