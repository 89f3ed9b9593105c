"""Times the reconstruction of n×n slices from n angles, host to host, beside the peers at hand.

The peers are ASTRA (with a CUDA device), `ufo-launch`, and TomoPy's gridrec, whose shared library
is named by --gridrec. Each row also gives the error against the phantom, relative to ours.
"""

import argparse
import ctypes
import os
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import phantom
from stretto.processing.graph import Graph, frames
from stretto.processing.opencl import runtime
from stretto.processing.tomography import reconstruct

SHAPES = phantom.ellipses(7)


def timed(function, repeats=5):
    function()  # A first call compiles, and a second may lock memory for its results.
    result, seconds = function(), []
    for _ in range(repeats):
        del result
        began = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds), np.array(result[-1])


def ours(stack, angles, **options):
    graph = Graph(out=reconstruct(frames, angles, **options))
    return lambda: graph(stack)["out"]


def astra_slices(astra, stack, angles, method="FBP", iterations=1):
    """Geometry, buffers and the algorithm are made once, outside the time."""
    n = stack.shape[2]
    given, found = stack[0].copy(), np.zeros((n, n), np.float32)
    rays = astra.create_proj_geom("parallel", 1.0, n, np.radians(angles))
    config = astra.astra_dict(f"{method}_CUDA")
    config["ProjectionDataId"] = astra.data2d.link("-sino", rays, given)
    config["ReconstructionDataId"] = astra.data2d.link("-vol", astra.create_vol_geom(n), found)
    algorithm = astra.algorithm.create(config)
    results = np.ones_like(stack) if len(stack) > 1 else found[None]

    def run():
        for k in range(len(stack)):
            if len(stack) > 1:
                given[:] = stack[k]
            elif method != "FBP":
                found[:] = 0
            astra.algorithm.run(algorithm, iterations)
            if len(stack) > 1:
                results[k] = found
        return results

    return run


def astra_volume(astra, stack, angles):
    """CuPy filters, ASTRA's 3D back-projector works on its arrays, and results are pinned."""
    import cupy
    import cupyx
    from stretto.processing.tomography.geometry import response

    n, part = stack.shape[2], min(len(stack), 32)
    ramp = cupy.asarray(response("ramp", 2 * n)[: n + 1] * np.pi / n, cupy.float32)
    rays = astra.create_proj_geom("parallel3d", 1.0, 1.0, part, n, np.radians(angles))
    given, found = (cupy.zeros((part, n, n), cupy.float32) for _ in range(2))
    config = astra.astra_dict("BP3D_CUDA")
    config["ProjectionDataId"] = astra.data3d.link("-sino", rays, given)
    volume = astra.create_vol_geom(n, n, part)
    config["ReconstructionDataId"] = astra.data3d.link("-vol", volume, found)
    algorithm, results = astra.algorithm.create(config), cupyx.empty_pinned(stack.shape, "f4")

    def run():
        for k in range(0, len(stack), part):
            given.set(stack[k : k + part])
            given[:] = cupy.fft.irfft(cupy.fft.rfft(given, 2 * n) * ramp)[..., :n]
            cupy.cuda.Device().synchronize()
            astra.algorithm.run(algorithm)
            found.get(out=results[k : k + part])
        return results[:, ::-1]

    return run


def gridrec(library, stack, angles, pad):
    """On all cores, in pairs of slices, as TomoPy runs it. Its manual advises padding."""
    n = stack.shape[2]
    radians, settings = np.radians(angles).astype("f4"), np.array([0.5, 8], "f4")

    def part(sinograms):
        sinograms = np.pad(sinograms, ((0, 0), (0, 0), (pad, pad)), "edge") if pad else sinograms
        found = np.zeros((len(sinograms), n, n), "f4")
        centres = np.full(len(found), (n - 1) / 2 + pad, "f4")
        a, b, c, d, e = (
            ctypes.c_void_p(x.ctypes.data) for x in (sinograms, centres, radians, found, settings)
        )
        library.gridrec(a, len(found), n, n + 2 * pad, b, c, d, n, n, b"ramlak", e)
        return found

    def run():
        with ThreadPoolExecutor() as pool:
            return list(pool.map(part, np.array_split(stack, min(os.cpu_count(), len(stack)))))[-1]

    return run


def ufo(sinogram):
    """Seconds for the back-projection alone, as it reports them."""
    n = len(sinogram)
    chain = f"dummy-data width={n} height={n} number=2 init=1 ! backproject mode=nearest ! null"
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(2):
            done = subprocess.run(
                ["ufo-launch", *chain.split(), "finish=true"],
                env=os.environ | {"UFO_DEVICE_TYPE": "cpu"},
                cwd=folder,
                capture_output=True,
                text=True,
            )
    return float(re.findall(r"Finished in ([\d.]+)", done.stdout)[0]) / 2


def error(found, n):
    """Over the circle, for the peer's place of the axis, its orientation and its scale."""
    inside = np.hypot(*np.ogrid[-n // 2 : n // 2, -n // 2 : n // 2]) < n / 2 - 2
    if n not in TRUTHS:
        TRUTHS[n] = [phantom.picture(SHAPES, n, axis) for axis in (n // 2, (n - 1) / 2)]
    turns = [np.rot90(each, k) for each in (found, found.T) for k in range(4)]
    found = max(turns, key=lambda each: np.vdot(each[::8, ::8], TRUTHS[n][0][::8, ::8]))
    shifts = (np.roll(found, (i, j), (0, 1))[inside] for i in (0, 1) for j in (0, 1))
    return min(
        np.sqrt(np.mean((each * (each @ truth / (each @ each)) - truth) ** 2))
        for each in shifts
        for truth in (picture[inside] for picture in TRUTHS[n])
    )


TRUTHS = {}


def compare(title, n, count, contenders, repeats):
    print(f"{title}, n = {n}, {count} at a time")
    first = None
    for name, make in contenders.items():
        seconds, found = timed(make(), repeats)
        row = seconds / count, error(found, n)
        first = first or row
        print(
            f"  {name:26} {row[0] * 1e3:9.3f} ms a slice  {row[0] / first[0]:6.2f}×"
            f"   error {row[1]:.4f}  {row[1] / first[1]:.2f}×"
        )


def iterative(astra, sinogram, angles):
    """Ours runs until it is below ASTRA's residual, as measured with ASTRA's projector."""
    n = len(sinogram)
    rays = astra.create_proj_geom("parallel", 1.0, n, np.radians(angles))

    def residual(found, shift):
        window = (edge + move for edge, move in zip((-n / 2, n / 2) * 2, shift, strict=True))
        projector = astra.create_projector("cuda", rays, astra.create_vol_geom(n, n, *window))
        return np.linalg.norm(astra.create_sino(found, projector)[1] - sinogram)

    for method, theirs in ("SIRT", 10), ("SIRT", 100), ("SART", n):
        seconds, found = timed(astra_slices(astra, sinogram[None], angles, method, theirs), 1)
        goal = residual(found, (0, 0, 0, 0))
        for iterations in (*range(1, 12), *range(12, 101, 4)):
            run = ours(sinogram[None], angles, method=method.lower(), iterations=iterations)
            if (reached := residual(np.array(run()[0]), (-0.5, -0.5, 0.5, 0.5))) <= goal:
                break
        mine = timed(run, 3)[0]
        print(
            f"{method}, n = {n}: ASTRA's {theirs} steps take {seconds * 1e3:.1f} ms; our "
            f"{iterations} iterations {mine * 1e3:.1f} ms, {seconds / mine:.1f}×, "
            f"at {reached / goal:.2f} of its residual"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[512, 1024, 2048])
    parser.add_argument("--gridrec", type=ctypes.CDLL)
    options = parser.parse_args()
    on_cpu = runtime().is_cpu
    try:
        import astra
    except ImportError:
        astra = None
    print(runtime().name)
    for n in options.sizes:
        angles = np.arange(n) * 180 / n
        sinogram = phantom.sinogram(SHAPES, n, angles)
        for count in 1, 8 if on_cpu else 256:
            stack = np.repeat(sinogram[None], count, 0)
            contenders = {"Stretto": partial(ours, stack, angles)}
            if not on_cpu or (count == 1 and n <= 1024):
                contenders["Stretto, fbp"] = partial(ours, stack, angles, method="fbp")
            if options.gridrec:
                for name, pad in ("gridrec", 0), ("gridrec, padded", n // 2):
                    contenders[name] = partial(gridrec, options.gridrec, stack, angles, pad)
            if astra and not on_cpu:
                if count == 1:
                    contenders["ASTRA, 2D"] = partial(astra_slices, astra, stack, angles)
                contenders["ASTRA, 3D with CuPy"] = partial(astra_volume, astra, stack, angles)
            compare("Default", n, count, contenders, 5 if count < 256 else 2)
        if on_cpu and shutil.which("ufo-launch") and n <= 1024:
            print(f"  UFO's back-projection      {ufo(sinogram) * 1e3:9.3f} ms a slice")
        if astra and not on_cpu:
            iterative(astra, sinogram, angles)


if __name__ == "__main__":
    main()
