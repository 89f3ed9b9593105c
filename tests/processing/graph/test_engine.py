import numpy as np
import pytest
from stretto.acquisition import Batch, FrameInfo, StrettoError
from stretto.processing.graph import Engine, Host, Kernel, Source
from stretto.processing.opencl import runtime

SHAPE = (5, 16)
FRAMES = np.random.default_rng(0).integers(0, 1000, (60, *SHAPE)).astype(np.uint16)
COMBINE = """STAGE { EACH(i, y) {
    const int at = y * WIDTH(out) + 8 * i;
    const float8 earlier = PIXELS(AT(b, ITEM - (int)lag) + at);
    STORE(PIXELS(AT(a, ITEM) + at) + factor * earlier, AT(out, ITEM) + at);
}}"""


def combine(a, factor, b, lag=0):
    inputs = {"a": a, "b": b.past(lag)}
    return Kernel("combine", COMBINE, inputs, SHAPE, scalars={"factor": factor, "lag": lag})


def branches():
    frames = Source(SHAPE, np.uint16)
    change, double = combine(frames, -1, frames, lag=3), combine(frames, 1, frames)
    chain = double
    for _ in range(5):  # Long enough for buffers to be reused while `change` is still needed.
        chain = combine(chain, 1, double)
    return combine(chain, 10, change, lag=1)


@pytest.mark.parametrize(("size", "chunk"), [(60, None), (1, None), (7, 4), (33, 8), (60, 1)])
def test_branches_joins_and_history_do_not_depend_on_batches(evaluate, size, chunk):
    padded = np.concatenate([np.zeros((4, *SHAPE)), FRAMES])
    expected = 12.0 * FRAMES + 10 * (padded[3:-1] - padded[:-4])
    np.testing.assert_array_equal(evaluate(branches(), FRAMES, size, chunk), expected)


def test_frames_are_taken_from_their_slots_in_order():
    slots, items = [58, 59, 0, 1, 2, 30, 7], []
    with Engine([Host("keep", items.extend, [Source(SHAPE, np.uint16)])], runtime()) as graph:
        graph.pin(FRAMES)
        graph.feed(Batch(FRAMES, slots, [FrameInfo(n) for n in range(7)]))
    np.testing.assert_array_equal(items, FRAMES[slots])


def test_a_python_stage_takes_several_frames_an_item_and_feeds_a_kernel(evaluate):
    def add(frames):
        return frames.reshape(-1, 4, *SHAPE).sum(axis=1)

    sums = Host("add", add, [Source(SHAPE, np.uint16)], SHAPE, period=4)
    items = evaluate(combine(sums, 1, sums), FRAMES[:59], size=7)
    np.testing.assert_array_equal(items, 2 * add(FRAMES[:56]))


def test_a_graph_that_cannot_work_is_refused_by_name():
    frames = Source(SHAPE, np.uint16)
    with pytest.raises(StrettoError, match="'combine' reads 'sink', which has no output"):
        combine(Host("sink", print, [frames]), 1, frames)
    with pytest.raises(StrettoError, match=r"'thirds' runs every 3 frames.*'halves'"):
        Host("thirds", print, [Host("halves", print, [frames], (1,), period=2)], period=3)
    with pytest.raises(StrettoError, match="one Source"):
        Engine([combine(frames, 1, Source(SHAPE, np.uint16))], runtime())
    with pytest.raises(StrettoError, match="complex64"):
        Source(SHAPE, np.complex64)


def test_frames_of_another_shape_or_a_wider_type_are_refused(evaluate):
    with pytest.raises(StrettoError, match=r"type float32 .* built for uint16"):
        evaluate(branches(), FRAMES / np.float32(1000))
    with pytest.raises(StrettoError, match=r"built for \(5, 16\)"):
        evaluate(branches(), np.zeros((3, 4, 16), np.uint16))


def test_frames_too_large_for_the_device_are_refused_before_memory_is_taken():
    frames = Source((400_000, 400_000), np.uint16)
    with pytest.raises(StrettoError, match=r"400000×400000 need .* MiB"):
        Engine([Host("keep", print, [frames])], runtime())
