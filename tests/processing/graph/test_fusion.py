import numpy as np
from scipy import ndimage
from stretto.processing import Graph, frames, mean, sharpness
from stretto.processing.graph import Map, operation

rng = np.random.default_rng(0)
BORDERS = ["reflect", "mirror", "nearest", "wrap", "constant"]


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
    shared = corners(image, 1, 2)
    reflect, mirror, nearest, constant = (
        corners(shared, 2, 1 + n, border) for n, border in enumerate(set_of_four())
    )
    joined = plus(plus(reflect, corners(mirror, 0, 3)), plus(corners(nearest, 3, 0), constant))
    return plus(joined, plus(corners(image, 2, 2, "wrap"), shared))


def set_of_four():
    return [border for border in BORDERS if border != "wrap"]


def test_fused_branches_keep_each_stages_border_at_any_size(device):
    graph = Graph(out=tangle(frames, corners, plus))
    sizes = [(1, 1), (2, 5), (9, 2), (35, 67)] + [(131, 1030)] * ("grind" not in device.name)
    for shape in sizes:
        stack = rng.integers(0, 100, (2, *shape, 1)).astype(np.uint8)[..., 0]
        expected = tangle(stack, expected_corners, np.add)
        np.testing.assert_array_equal(graph(stack, device)["out"], expected)


def test_readings_fuse_with_what_leads_to_them(device):
    stack = rng.integers(0, 4000, (3, 37, 131)).astype(np.uint16)
    graph = Graph(spot=mean(frames, (3, 5, 70, 11)), focus=sharpness(corners(frames, 1, 1)))
    found = graph(stack, device)
    image = expected_corners(stack, 1, 1)
    steps = sum(np.array([np.sum(ndimage.sobel(each, axis) ** 2) for each in image]) for axis in (0, 1))
    np.testing.assert_allclose(found["spot"], stack[:, 5:16, 3:73].mean(axis=(1, 2)), rtol=1e-6)
    np.testing.assert_allclose(found["focus"], steps / 64 / (image**2).sum(axis=(1, 2)), rtol=1e-5)
