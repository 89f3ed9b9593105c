"""Graphs as text. The syntax is a small part of Python's, which is parsed and never evaluated."""

import ast
import dataclasses
import difflib
import inspect
import math
import operator
import os
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...acquisition import StrettoError
from .nodes import Node, frames, library, parameter

MOST_BYTES, MOST_STAGES, MOST_DEPTH = 256 << 10, 500, 50
_OPERATORS: dict[type[ast.AST], tuple[str, str, Callable[[Any, Any], Any] | None]] = {
    ast.Add: ("add", "+", operator.add),
    ast.Sub: ("subtract", "-", operator.sub),
    ast.Mult: ("multiply", "*", operator.mul),
    ast.Div: ("divide", "/", lambda a, b: a / b),
    ast.FloorDiv: ("floor_divide", "//", lambda a, b: a // b),
    ast.Mod: ("remainder", "%", operator.mod),
    ast.Pow: ("power", "**", math.pow),
    ast.BitAnd: ("logical_and", "&", None),
    ast.BitOr: ("logical_or", "|", None),
    ast.BitXor: ("logical_xor", "^", None),
    ast.Eq: ("equal", "==", None),
    ast.NotEq: ("not_equal", "!=", None),
    ast.Lt: ("less", "<", None),
    ast.LtE: ("less_equal", "<=", None),
    ast.Gt: ("greater", ">", None),
    ast.GtE: ("greater_equal", ">=", None),
    ast.USub: ("negative", "-", operator.mul),
    ast.Invert: ("logical_not", "~", None),
}
SIGNS = {name: sign for name, sign, _ in _OPERATORS.values()}
GIVEN = {"frames": frames, "inf": math.inf, "nan": math.nan}


def image(path: str | os.PathLike[str], dtype: str = "float32") -> NDArray[Any]:
    """A file's picture, or the mean of its frames: a dark or flat field, or a mask, for a graph."""
    from ...acquisition.sources import open_movie

    with open_movie(path) as movie:
        mean = np.asarray(sum(frame.astype(np.float64) for frame in movie)) / len(movie)
    if (kind := np.dtype(dtype)).kind in "iu":
        mean, limits = np.rint(mean), np.iinfo(kind.name)
        if not limits.min <= mean.min() <= mean.max() <= limits.max:
            raise StrettoError(f'{path} has pixels that {kind} cannot hold. Use "float32".')
    return _array(mean, dtype)


def load(path: str | os.PathLike[str]) -> dict[str, Node]:
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            source = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise StrettoError(f"Cannot read the graph {path}: {error.strerror}.") from None
    except UnicodeError:
        raise StrettoError(f"The graph {path} is not UTF-8 text. Save it as UTF-8.") from None
    return parse(source, str(path), Path(path).parent)


def parse(source: str, where: str, folder: str | os.PathLike[str] | None) -> dict[str, Node]:
    """The outputs. `where` names the text in errors, and files are looked for in `folder`."""
    if len(source) > MOST_BYTES:
        raise StrettoError(
            f"{where} is longer than the {MOST_BYTES >> 10} KiB that a graph may be."
        )
    try:
        with warnings.catch_warnings(action="ignore"):
            # Indentation means nothing here, and text inside a rig file often has some.
            rows = source.replace("\N{NO-BREAK SPACE}", " ").splitlines()
            lines = ast.parse("\n".join(row.strip() for row in rows)).body
    except SyntaxError as error:
        raise StrettoError(f"{where}, line {error.lineno or 1}: {error.msg}.") from None
    except (RecursionError, MemoryError, ValueError):
        raise StrettoError(
            f"{where} is nested more than {MOST_DEPTH} deep, or is no text."
        ) from None
    reader = _Reader(folder)
    for line in lines:
        try:
            reader.statement(line)
        except RecursionError:  # From quoting a long chain, such as a.b.c, in an error.
            raise StrettoError(f"{where}, line {line.lineno}: it is nested too deep.") from None
        except (StrettoError, ArithmeticError, SyntaxError, TypeError, ValueError) as error:
            raise StrettoError(f"{where}, line {line.lineno}: {error}") from None
    if not reader.outputs:
        raise StrettoError(
            f"{where} has no output. End it with a line like output(level=mean(frames))."
        )
    return reader.outputs


class _Reader:
    def __init__(self, folder: str | os.PathLike[str] | None) -> None:
        self.outputs: dict[str, Node] = {}
        self._names: dict[str, Any] = dict(GIVEN)
        self._folder = folder
        self._calls = 0

    def statement(self, line: ast.stmt) -> None:
        match line:
            case ast.Assign([ast.Name(name)], _) if name in GIVEN:
                raise StrettoError(f"{name} cannot be given another meaning. Choose another name.")
            case ast.Assign([ast.Name(name)], ast.Call(ast.Name("parameter"), [default], [])):
                self._names[name] = parameter(name, self._value(default))
            case ast.Assign([ast.Name(name)], value):
                self._names[name] = self._value(value)
            case ast.Expr(ast.Call(ast.Name("output"), plain, named)):
                pairs = [(each.id if isinstance(each, ast.Name) else None, each) for each in plain]
                for name, value in [*pairs, *((each.arg, each.value) for each in named)]:
                    if not name or name in self.outputs:
                        raise StrettoError("each output needs its own name, as in output(a=...).")
                    if not isinstance(node := self._value(value), Node):
                        raise StrettoError(f"the output {name} must be made from `frames`.")
                    self.outputs[name] = node
            case _:
                raise StrettoError("a line is either `name = ...` or `output(...)`.")

    def _value(self, tree: ast.expr, depth: int = 0) -> Any:
        if depth > MOST_DEPTH:
            raise StrettoError(f"it is nested more than {MOST_DEPTH} deep. Name some of its parts.")

        def values(*trees: ast.expr) -> list[Any]:
            return [self._value(each, depth + 1) for each in trees]

        match tree:
            case ast.Constant(int() | float() | str() | None as value):
                return value
            case ast.Name(name):
                return _known(self._names, name, "nothing before this is named")
            case ast.Tuple(items) | ast.List(items):
                made = values(*items)
                if not all(map(_listable, items, made)):
                    raise StrettoError("a list holds only numbers and lists that are written out.")
                return tuple(made)
            case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]) if (
                type(sign) in _OPERATORS
            ):
                return self._operator(sign, values(left, right))
            case ast.UnaryOp(ast.UAdd(), operand):
                return values(operand)[0]
            case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
                return self._operator(sign, values(operand))
            case ast.Call(ast.Name(name), plain, named) if all(each.arg for each in named):
                keywords = {str(each.arg): values(each.value)[0] for each in named}
                if len(keywords) < len(named):
                    raise StrettoError(f"an argument of {name} is given twice.")
                return self._call(name, values(*plain), keywords)
            case _:
                raise StrettoError(
                    f"`{ast.unparse(tree):.60}` cannot be part of a graph's text, which has "
                    "only numbers, strings, lists, names, operators and library operations."
                )

    def _operator(self, sign: ast.AST, operands: list[Any]) -> Any:
        name, _, on_numbers = _OPERATORS[type(sign)]
        if on_numbers and all(isinstance(each, int | float) for each in operands):
            value = on_numbers(*[-1, *operands][-2:])  # -x is -1 * x.
            return float(value) if abs(value) >= 2**64 else value  # Or it could grow for ever.
        return self._call(name, operands, {})

    def _call(self, name: str, args: list[Any], keywords: dict[str, Any]) -> Any:
        self._calls += 1
        if self._calls > MOST_STAGES:
            raise StrettoError(f"a graph may have {MOST_STAGES} stages, and this one has more.")
        if name == "parameter":
            raise StrettoError("a parameter stands on a line of its own: level = parameter(100).")
        own = {"image": self._image, "array": self._array, "abs": library().get("absolute")}
        made = _known({**library(), **own}, name, "there is no operation")(*args, **keywords)
        return made if name in own else with_file(made, lambda file: self._find(name, file))

    def _image(self, path: str, dtype: str = "float32") -> NDArray[Any]:
        return image(self._find("image", path), dtype)

    def _array(self, values: Any, dtype: str | None = None) -> NDArray[Any]:
        if not isinstance(values, str):
            return _array(values, dtype or "float32")
        try:  # Mapped, so that a header cannot claim more than the file holds.
            stored = np.lib.format.open_memmap(self._find("array", values), "r")
        except (OSError, SyntaxError, TokenError, TypeError, ValueError) as error:
            reason = getattr(error, "strerror", None) or "it is no whole .npy file of numbers"
            raise StrettoError(f"cannot read {values}: {reason}.") from None
        return _array(stored, dtype or stored.dtype.name)

    def _find(self, name: str, path: str | os.PathLike[str]) -> Path:
        if self._folder is None:
            raise StrettoError(f"{name}(...) works only in a graph that is loaded from a file.")
        return Path(self._folder, path).absolute()


def with_file(node: Node, change: Callable[[Any], object]) -> Node:
    """The node, with its operation's argument `file` changed, if it has one."""
    if node.build is None or "file" not in (signature := inspect.signature(node.build)).parameters:
        return node
    given = signature.bind(*node.args, **node.keywords)
    given.arguments["file"] = change(given.arguments["file"])
    return dataclasses.replace(node, args=given.args, keywords=given.kwargs)


def _array(values: Any, dtype: str) -> NDArray[Any]:
    if np.dtype(dtype).kind not in "buif":
        raise StrettoError(f'an array holds numbers, such as "uint16", not {dtype!r:.40}.')
    return np.array(values, dtype)


def _listable(tree: ast.expr, value: Any) -> bool:
    """A list of named lists could double in size with each line."""
    written = isinstance(tree, ast.List | ast.Tuple | ast.Call)
    return not isinstance(value, Node if written else Node | tuple | np.ndarray)


def _known(known: Mapping[str, Any], name: str, complaint: str) -> Any:
    if name not in known:
        close = difflib.get_close_matches(name, known, 1)
        raise StrettoError(f"{complaint} {name!r}." + (f" Is {close[0]!r} meant?" if close else ""))
    return known[name]
