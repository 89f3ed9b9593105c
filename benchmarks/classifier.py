"""A classifier of two convolution and three dense layers on 96×96×3, as a stage of a graph.

taskset -c 0 python benchmarks/classifier.py

The weights are random, which does not change the time. Times are the best of several.
"""

import os
import tempfile
import timeit
from pathlib import Path

import numpy as np
from onnx import numpy_helper, parser, save
from stretto.processing import Graph, frames, onnx

LAYERS = """
<ir_version: 8, opset_import: ["": 17]>
classifier (float[N, 3, 96, 96] image) => (float[N, 10] scores) {
    c1 = Conv <pads = [2, 2, 2, 2]> (image, w1)
    r1 = Relu (c1)
    p1 = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (r1)
    c2 = Conv <pads = [2, 2, 2, 2]> (p1, w2)
    r2 = Relu (c2)
    p2 = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (r2)
    flat = Flatten (p2)
    d3 = MatMul (flat, w3)
    r3 = Relu (d3)
    d4 = MatMul (r3, w4)
    r4 = Relu (d4)
    d5 = MatMul (r4, w5)
    scores = Softmax (d5)
}"""
WEIGHTS = [(32, 3, 5, 5), (64, 32, 5, 5), (64 * 24 * 24, 128), (128, 64), (64, 10)]

if __name__ == "__main__":
    rng, model = np.random.default_rng(0), parser.parse_model(LAYERS)
    for n, shape in enumerate(WEIGHTS, 1):
        weights = rng.normal(0, 0.02, shape).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(weights, f"w{n}"))
    with tempfile.TemporaryDirectory() as folder:
        save(model, file := Path(folder, "classifier.onnx"))
        graph = Graph(scores=onnx(frames / 255, file))
        print(f"{sum(map(np.prod, WEIGHTS)):,} weights, {len(os.sched_getaffinity(0))} cores")
        for count in (1, 32):
            images = rng.integers(0, 256, (count, 96, 96, 3), np.uint8)
            best = min(timeit.repeat(lambda images=images: graph(images), number=1, repeat=20))
            print(f"{count:3} at a time: {1e3 * best / count:.2f} ms an image")
