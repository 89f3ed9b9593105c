import numpy as np
from stretto.processing import Graph, frames, mean
from stretto.processing.graph import Map, operation

rng = np.random.default_rng(0)


@operation(library=False)
def corners(image, dy, dx, border="reflect"):
    """Lopsided, so that a flipped or shifted border shows."""
    body = f"return a(-{dy}, -{dx}) + 2.0f * a({dy}, {dx}) - a(0, 0);"
    return Map("corners", body, {"a": image}, reach={"a": (dy, dx)}, border=border, fill=7, cost=8)


def expected_corners(stack, dy, dx, border="reflect"):
    mode = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge"}.get(border, border)
    fill = {"constant_values": 7} if border == "constant" else {}
    padded = np.pad(stack.astype(float), ((0, 0), (dy, dy), (dx, dx)), mode, **fill)
    rows, columns = stack.shape[1:]
    return padded[:, :rows, :columns] + 2 * padded[:, 2 * dy :, 2 * dx :] - stack


@operation(library=False)
def plus(a, b):
    return Map("plus", "return a + b;", {"a": a, "b": b})


def tangle(image, corners, plus):
    shared = corners(image, 1, 2, "wrap")
    left = corners(corners(shared, 2, 1, "reflect"), 0, 3, "mirror")
    return plus(plus(left, corners(shared, 3, 2, "constant")), shared)


def test_fused_branches_keep_each_stages_border_at_any_size(device):
    graph = Graph(out=tangle(frames, corners, plus))
    sizes = [(1, 1), (2, 5), (9, 2), (35, 67)] + [(131, 1030)] * ("grind" not in device.name)
    for shape in sizes:
        stack = rng.integers(0, 100, (2, *shape)).astype(np.uint8)
        expected = tangle(stack, expected_corners, np.add)
        np.testing.assert_array_equal(graph(stack, device)["out"], expected)


def test_readings_fuse_with_what_leads_to_them(device):
    stack = rng.integers(0, 4000, (3, 37, 131)).astype(np.uint16)
    found = Graph(spot=mean(frames, (3, 5, 70, 11)))(stack, device)["spot"]
    np.testing.assert_allclose(found, stack[:, 5:16, 3:73].mean(axis=(1, 2)), rtol=1e-6)


def test_a_chain_is_one_kernel_and_a_shared_result_ends_it():
    def kernels(**outputs):
        return Graph(**outputs).source((64, 64), "u2").count("kernel void NAME")

    first = corners(frames - 1, 1, 1)
    second = corners(first * 2, 2, 2) > 5
    assert (kernels(second=second), kernels(first=first, second=second)) == (1, 2)
