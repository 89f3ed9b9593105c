import numpy as np
import pytest
import stretto.processing as ops
from stretto.acquisition import Batch, FrameInfo, StrettoError
from stretto.processing import Graph, frames, kernel, numpy_stage, parameter, position
from stretto.processing.graph import in_order, library, timing
from stretto.processing.opencl import runtime
from stretto.processing.scale.passes import plan, rows_a_row

ROWS, COLUMNS = 203, 70
STACK = np.random.default_rng(0).integers(100, 1000, (23, ROWS, COLUMNS)).astype(np.uint16)
DARK = np.random.default_rng(1).uniform(0, 50, (ROWS, COLUMNS))
SMALL = runtime().within(300_000)


@numpy_stage(halo=0)
def pairs(image):
    return np.stack([image, image[:, ::-1]], axis=-1)


@numpy_stage(halo=0)
def colours(image):
    return np.stack([image, image + 1, image[:, ::-1]], axis=-1)


MASK, PAIRS, TWO = frames > 500, pairs(frames), (frames, 3)
BINARY = "add subtract multiply divide floor_divide remainder power less less_equal greater"
ARGUMENTS = {
    **dict.fromkeys(
        f"{BINARY} greater_equal equal not_equal maximum minimum threshold".split(), TWO
    ),
    **dict.fromkeys(["box", "median", "erode", "dilate", "opening", "closing", "bin"], TWO),
    **dict.fromkeys(["temporal_mean", "temporal_median", "delay", "local_maxima"], TWO),
    **dict.fromkeys(["gaussian", "percentile", "resize", "wavelet_denoise"], TWO),
    **dict.fromkeys(["logical_and", "logical_or", "logical_xor"], (MASK, MASK)),
    **dict.fromkeys(["logical_not", "label", "components", "count_components"], (MASK,)),
    **dict.fromkeys(["magnitude", "phase", "ifft"], (PAIRS,)),
    **dict.fromkeys(["displacement", "register", "correct"], (frames, frames)),
    "clip": (frames, 200, 300),
    "convert": (frames, "uint8"),
    "convolve": (frames, np.arange(8).reshape(4, 2)),
    "crop": (frames, (1, 2, 30, 40)),
    "grey": (colours(frames),),
    "non_local_means": (frames, 200, 3, 5),
    "pick": (frames, (1, 2)),
    "shift": (frames, 1, 20.5),
    "remove_outliers": TWO,
    "transmission": (frames, DARK + 1000),
    "where": (MASK, frames, 0),
}
NEED_MORE = {"onnx", "reconstruct", "laminogram", "retrieve_phase"}  # All take whole frames.


def test_no_operation_reads_beyond_its_declared_halo_and_history():
    """One program makes them all, from the whole and from a part, and each is held to its own."""
    nodes = {
        name: operation(*ARGUMENTS.get(name, (frames,)))
        for name, operation in library().items()
        if name not in NEED_MORE and hasattr(ops, name)
    }
    nodes["long_mean"], nodes["blocks"] = (ops.temporal_mean(frames, *a) for a in [[14], [3, True]])
    claims = {}
    for name, node in nodes.items():
        stages = Graph(out=node).stages((ROWS, COLUMNS), "u2")
        order = in_order([end := stages[node]])
        first, *later = plan(stages, [end])
        if not later and first.margin is not None and len(end.shape) > 1:
            # The engine lets a map that declares a reach see nothing else, so few need running.
            free = [
                s for s in order if None in getattr(s, "reach", {0: None}).values() and s.inputs
            ]
            if free or name == "opening":
                claims[name] = first.margin, *timing(order), rows_a_row(end)
    assert claims.keys() >= {"bin", "grey", "shift", "non_local_means", "temporal_median", "delay"}
    graph = Graph(**{name: nodes[name] for name in claims})
    top, bottom, start = 30, 150, 6
    whole, part = graph(STACK), graph(STACK[start:, top:bottom])
    for name, (margin, history, period, scale) in claims.items():
        rows = slice(-(-margin // scale), (bottom - top - margin) // scale)
        expected = whole[name][start // period :, top // scale :][history // period :, rows]
        assert expected.size
        np.testing.assert_array_equal(part[name][history // period :, rows], expected, name)


@kernel
def vignette(image):
    y, _ = position()
    return image[1, 0] * y / image.shape[0]


@numpy_stage(halo=1)
def above(image, dark):
    return np.roll(image - dark, 1, axis=0) * (np.arange(len(image)) > 0)[:, None]


def test_tiles_equal_whole_frames_with_constants_history_and_readings():
    flat = parameter("flat", np.full((ROWS, COLUMNS), 900))
    smooth = vignette(ops.temporal_difference(ops.correct(frames, DARK, flat), 2))
    graph = Graph(
        binned=ops.bin(smooth, 4),
        scaled=above(frames, DARK) / ops.highest(frames),
        spot=ops.highest(ops.flip(frames, "y"), region=(3, 150, 20, 40)),
        counts=ops.histogram(frames, 16, (0, 1024)),
    )

    def results(device):
        found = []
        with graph.start((ROWS, COLUMNS), "u2", device) as running:
            for slots in ([0], [3, 1, 2], [4], [5, 6]):
                found += running.feed(Batch(STACK, slots, [FrameInfo(n) for n in slots]))
                running.set(flat=DARK + 100 * len(found))
            return found, running.device

    (tiled, where), (whole, _) = results(SMALL), results(None)
    assert "in tiles" in where
    assert [result.info.number for result in tiled] == [0, 3, 1, 2, 4, 5, 6]
    for ours, expected in zip(tiled, whole, strict=True):
        for name in expected:
            np.testing.assert_allclose(ours[name], expected[name], 1e-6, 1e-7, err_msg=name)


@pytest.mark.parametrize(
    ("node", "name"),
    [
        (ops.fft(frames), "fft"),
        (ops.box(frames, 3, border="wrap"), "box"),
        (ops.delay(frames, 5000), "delay"),
    ],
)
def test_what_cannot_be_tiled_is_named(node, name):
    with pytest.raises(StrettoError, match=f"Stage '{name}' cannot be tiled"):
        Graph(out=node)(STACK, runtime().within(40_000))


def test_tiles_refuse_taller_frames():
    with Graph(out=frames + 1).start((ROWS - 3, COLUMNS), "u2", runtime().within(40_000)) as tiled:
        assert "in tiles" in tiled.device
        with pytest.raises(StrettoError, match=r"built for \(200, 70\)"):
            tiled.feed(STACK)
