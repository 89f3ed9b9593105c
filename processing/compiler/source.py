"""Finds a function's text, in a file, the shell or a notebook, and points at places in it."""

import ast
import functools
import linecache
from collections import ChainMap
from collections.abc import Mapping
from types import FunctionType
from typing import Any

from ...acquisition import StrettoError


class Source:
    def __init__(self, function: FunctionType) -> None:
        self.function = function
        self._file = function.__code__.co_filename
        # Now, because the file may be edited while the program runs.
        linecache.checkcache(self._file)
        self._lines = linecache.getlines(self._file, function.__globals__)

    @functools.cached_property
    def tree(self) -> ast.FunctionDef | ast.Lambda:
        code = self.function.__code__
        found = [
            node
            for node in _definitions("".join(self._lines)).get(code.co_firstlineno, [])
            if getattr(node, "name", "<lambda>") == code.co_name
        ]
        if len(found) > 1:  # Lambdas on one line: the innermost that holds all the instructions.
            places = [(a, c) for a, _, c, d in code.co_positions() if a and c is not None and d]
            found = [node for node in found if all(_holds(node, place) for place in places)][-1:]
        if not found:
            raise StrettoError(
                f"The text of {code.co_name}() was not found in {self._file}. A kernel must be a "
                "plain `def` or `lambda` in a file, `stretto shell`, IPython or a notebook."
            )
        return found[0]

    def surroundings(self) -> Mapping[str, Any]:
        """What the names mean that the function does not set."""
        function = self.function
        closure: dict[str, Any] = {}
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            try:
                closure[name] = cell.cell_contents
            except ValueError:
                continue  # Not assigned yet.
        return ChainMap(closure, function.__globals__, function.__builtins__)

    def place(self, node: ast.stmt | ast.expr) -> str:
        """The node's line, underlined, as in a traceback."""
        line = self._lines[node.lineno - 1].rstrip().encode()
        end = node.end_col_offset if node.end_lineno == node.lineno else None
        before, marked = line[: node.col_offset].decode(), line[node.col_offset : end].decode()
        return (
            f'  File "{self._file}", line {node.lineno}, in {self.function.__name__}\n'
            f"    {line.decode().lstrip()}\n    {' ' * len(before.lstrip())}{'^' * len(marked)}"
        )


@functools.lru_cache(16)
def _definitions(text: str) -> dict[int, list[ast.FunctionDef | ast.Lambda]]:
    """By the line on which their code starts, outermost first."""
    found: dict[int, list[ast.FunctionDef | ast.Lambda]] = {}
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            first = [*getattr(node, "decorator_list", []), node][0]
            found.setdefault(first.lineno, []).append(node)
    return found


def _holds(node: ast.FunctionDef | ast.Lambda, place: tuple[int, int]) -> bool:
    return (
        (node.lineno, node.col_offset) <= place < (node.end_lineno or 0, node.end_col_offset or 0)
    )
