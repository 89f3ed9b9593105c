"""A graph as data. Library operations go by name, and all else by a digest that must be known."""

# Arguments are of any type.
# pyright: reportUnknownMemberType=false, reportUnknownArgumentType=false
# pyright: reportUnknownVariableType=false

import hashlib
import inspect
import pkgutil
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ....devices import StrettoError
from ....processing import Graph, frames, parameter
from ....processing.graph import Node
from ....processing.graph.nodes import Parameter, library
from ....processing.graph.text import MOST_STAGES
from .cuts import rewired


class Step(msgspec.Struct, array_like=True):
    """A node. In its arguments, {"step": n} stands for an earlier one."""

    name: str
    digest: str
    """Empty for a library operation, or "parameter". Otherwise `args` lists only the inputs."""
    args: list[Any]
    keywords: dict[str, Any]


class Recipe(msgspec.Struct):
    """Steps, and the one that gives each output. The step "frames" has no arguments."""

    steps: list[Step]
    outputs: dict[str, int]


def write(graph: Graph) -> Recipe:
    places = {node: n for n, node in enumerate(graph.nodes)}

    def data(value: Any) -> Any:
        if isinstance(value, Node):
            return {"step": places[value]}
        return np.dtype(value).name if isinstance(value, np.dtype | type) else value

    def step(node: Node) -> Step:
        if isinstance(node, Parameter):
            return Step(node.name, "parameter", list(node.args), {})
        if digest := _digest(node):
            return Step(node.name, digest, list(map(data, node.inputs)), {})
        keywords = {key: data(value) for key, value in node.keywords.items()}
        return Step(node.name, "", list(map(data, node.args)), keywords)

    outputs = {name: places[node] for name, node in graph.outputs.items()}
    return Recipe(list(map(step, graph.nodes)), outputs)


def read(recipe: Recipe, graphs: Sequence[Graph]) -> tuple[Graph, list[Node]]:
    """The graph, and each step's node. `graphs` are those that are installed."""
    if len(recipe.steps) > MOST_STAGES:
        raise StrettoError(f"a graph may have {MOST_STAGES} stages, and this one has more")
    own = {_digest(node): node for graph in graphs for node in graph.nodes}
    nodes: list[Node] = []

    def value(data: Any) -> Any:
        if isinstance(data, dict):
            return nodes[data["step"]]
        return tuple(map(value, data)) if isinstance(data, list) else data

    for step in recipe.steps:
        args, keywords = value(step.args), {k: value(v) for k, v in step.keywords.items()}
        if step.digest == "parameter":
            node = parameter(step.name, *args)
        elif not step.digest and step.name == "frames":
            node = frames
        elif not step.digest and (operation := library().get(step.name)):
            if _digest(node := operation(*args, **keywords), with_file=False):
                raise StrettoError(f"stage {step.name!r} names a file, which a client may not")
        elif step.digest and step.digest in own:
            node = rewired(own[step.digest], args)
        else:
            differs = any(node.name == step.name for node in own.values())
            raise StrettoError(
                f"stage {step.name!r:.80} {'differs from that' if differs else 'is not'} installed "
                "on the server. Code is never sent: put the graph's module there, and give "
                "`stretto serve --graph MODULE:NAME`"
            )
        nodes.append(node)
    return Graph(**{name: nodes[step] for name, step in recipe.outputs.items()}), nodes


def installed(name: str) -> Graph:
    """From `stretto serve --graph`: a graph's file, or "module:name"."""
    if not re.fullmatch(r"[\w.]+:\w+", name):
        return Graph.load(name)
    sys.path.append(str(Path.cwd()))
    try:
        graph = pkgutil.resolve_name(name)
    except Exception as error:
        raise StrettoError(f"cannot load the graph {name!r}: {error}") from None
    if not isinstance(graph, Graph):
        raise StrettoError(f"{name!r} is not a stretto.processing.Graph")
    return graph


def _digest(node: Node, with_file: bool = True) -> str:
    """Of a stage's own code, file and fixed arguments. Nothing for one that needs neither."""
    if node.build is None or isinstance(node, Parameter):
        return ""
    signature = inspect.signature(node.build)
    ours = getattr(library().get(node.name), "__wrapped__", None) is node.build
    if ours and "file" not in signature.parameters:
        return ""
    given = signature.bind(*node.args, **node.keywords).arguments
    if ours and with_file:
        given["file"] = Path(given["file"]).read_bytes()
    digest = hashlib.sha256(node.name.encode())
    for piece in (*_pieces(sorted(given.items())), *(() if ours else _code(node.build))):
        digest.update(piece)
    return digest.hexdigest()


def _pieces(value: Any) -> Iterator[bytes]:
    if isinstance(value, tuple | list | dict):
        for item in sorted(value.items()) if isinstance(value, dict) else value:
            yield from _pieces(item)
    elif isinstance(value, np.ndarray):
        yield f"{value.shape}{value.dtype}".encode() + value.tobytes()
    else:
        yield b"input" if isinstance(value, Node) else repr(value).encode()


def _code(build: Any) -> Iterator[bytes]:
    """The text of the function or kernel that a stage was made from."""
    for held in inspect.getclosurevars(build).nonlocals.values():
        held = getattr(getattr(held, "source", None), "function", held)
        if isinstance(held, str):
            yield held.encode()
        elif inspect.isfunction(held) and not held.__module__.startswith("stretto."):
            with suppress(OSError):
                yield inspect.getsource(held).encode()
