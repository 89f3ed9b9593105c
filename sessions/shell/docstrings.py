"""Finds the docstrings of a device's parameters, which Python keeps only in the source."""

import ast
import functools
import inspect
from contextlib import suppress
from itertools import pairwise
from pkgutil import resolve_name
from textwrap import dedent

from ... import devices


@functools.cache
def parameter_docs(driver: str, family: str) -> dict[str, str]:
    """By name. Of a driver that is not Stretto's own, only those of its family."""
    kinds = [kind for kind in vars(devices).values() if getattr(kind, "family", "") == family]
    if driver.startswith("stretto."):
        with suppress(ImportError, AttributeError, ValueError):
            kinds = [resolve_name(driver)]
    docs: dict[str, str] = {}
    for kind in reversed(kinds[0].__mro__ if kinds else ()):
        with suppress(OSError, TypeError):
            docs |= _below_assignments(ast.parse(dedent(inspect.getsource(kind))))
    return docs


def _below_assignments(tree: ast.AST) -> dict[str, str]:
    docs: dict[str, str] = {}
    blocks = (
        n.body for n in ast.walk(tree) if isinstance(n, ast.ClassDef | ast.FunctionDef | ast.If)
    )
    for pair in (pair for block in blocks for pair in pairwise(block)):
        match pair:
            case (
                ast.Assign(targets=[target, *_]) | ast.AnnAssign(target=target),
                ast.Expr(value=ast.Constant(value=str(text))),
            ):
                docs[ast.unparse(target).removeprefix("self.")] = " ".join(text.split())
            case _:
                pass
    return docs
