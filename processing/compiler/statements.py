"""Translates a function's statements. Calls are inlined, and short loops unrolled."""

import ast
import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .calls import Range, items, known
from .expressions import Expressions
from .listing import Names, Unusable
from .source import Source
from .values import Unsupported, Value, holding, number

# A CPU vectorises only the innermost loop, which must be that over the pixels. But a long
# function is slow to compile, and more so within a loop.
_MOST_UNROLLED_LINES = 4000
_MOST_UNROLLED_SEARCH = 16
_MOST_LINES = 100_000
_DEEPEST = 16


class Translator(Expressions):
    """Each method that writes statements says whether their end is reached."""

    def result(self) -> Any:
        """Writes the whole function."""
        tree, start = self.source.tree, len(self.listing.lines)
        self._exit = self.listing.label()
        self._loops: list[tuple[str, str]] = []
        if isinstance(tree, ast.Lambda):
            return self.evaluate(tree.body)
        if self._block(tree.body):
            with self.at(tree.body[-1]):
                raise Unsupported("it can reach its end without returning a value")
        with self.at(tree):
            if not self.land(self._exit, start):
                raise Unsupported("it never returns")
            if isinstance(result := self.names["result"], Unusable):
                raise Unsupported(f"the result {result.why}")
        return result

    def inline(self, source: Source, names: Names, place: str) -> Any:
        if len(self.callers) >= _DEEPEST or len(self.listing.lines) > _MOST_LINES:
            self.callers = self.callers[:1]
            raise Unsupported(f"calls nest more than {_DEEPEST} deep: write recursion as a loop")
        return Translator(self.listing, source, names, [*self.callers, place]).result()

    def _block(self, statements: Sequence[ast.stmt]) -> bool:
        for statement in statements:
            with self.at(statement):
                if len(self.listing.lines) > _MOST_LINES:
                    raise Unsupported(f"it grows past {_MOST_LINES} operations")
                if not self._statement(statement):
                    return False
        return True

    def _statement(self, node: ast.stmt) -> bool:
        match node:
            case ast.Assign(targets, value):
                thing = self.evaluate(value)
                for target in targets:
                    self.assign(target, thing)
            case ast.AnnAssign(target, _, value):
                if value:
                    self.assign(target, self.evaluate(value))
            case ast.AugAssign(target, sign, value):
                self.assign(target, self.operate(sign, self.evaluate(target), self.evaluate(value)))
            case ast.Expr(value):
                self.evaluate(value)
            case ast.If(test, yes, no):
                condition = number(self.evaluate(test))
                if not no and isinstance(condition, Value) and all(map(self._adds_to_float, yes)):
                    for each in yes:
                        self._add_where(condition, each)
                    return True
                return self.branch(condition, partial(self._block, yes), partial(self._block, no))
            case ast.For() | ast.While():
                return self._loop(node)
            case ast.Return(value) if value:
                self.listing.jump(self._exit, {"result": self.evaluate(value)})
                return False
            case ast.Break() | ast.Continue():
                self.listing.jump(self._loops[-1][isinstance(node, ast.Break)], self.names)
                return False
            case ast.Pass():
                pass
            case ast.Return():
                raise Unsupported("a kernel must return a value")
            case _:
                raise Unsupported("a kernel cannot hold this kind of statement")
        return True

    def _adds_to_float(self, node: ast.stmt) -> bool:
        match node:
            case ast.AugAssign(ast.Name(name), ast.Add(), value):
                total = self.names.get(name)
                plain = not any(isinstance(x, ast.Call | ast.NamedExpr) for x in ast.walk(value))
                return (
                    plain
                    and isinstance(total, float | Value)
                    and not self.listing.value(total).whole
                )
            case _:
                return False

    def _add_where(self, condition: Value, node: Any) -> None:
        """Adding 0 in place of a branch keeps the choice out of a long sum's chain of waits."""
        with self.at(node):
            total, term = self.evaluate(node.target), self.evaluate(node.value)
            kind = self.listing.value(self.calls(operator.add, total, term))
            term = self.listing.let(self.listing.cast(term, kind.dtype), kind.dtype, kind.weak)
            self.assign(
                node.target,
                self.calls(operator.add, total, self.calls(np.where, condition, term, 0.0)),
            )

    def _loop(self, node: ast.For | ast.While) -> bool:
        listing = self.listing
        things = self.evaluate(node.iter) if isinstance(node, ast.For) else None
        start, before, after = len(listing.lines), dict(self.names), listing.label()
        goes_on = self._unrolled(node, things, after)
        if goes_on is None:
            del listing.lines[start:]
            self.names = before
            goes_on = self._rolled(node, things, after)
        if goes_on and self._block(node.orelse):
            listing.jump(after, self.names)
        return self.land(after, start)

    def _round(self, body: Sequence[ast.stmt], after: str) -> bool:
        start, end = len(self.listing.lines), self.listing.label()
        self._loops.append((end, after))
        if self._block(body):
            self.listing.jump(end, self.names)
        self._loops.pop()
        return self.land(end, start)

    def _unrolled(self, node: ast.For | ast.While, things: Any, after: str) -> bool | None:
        """None if it has to be a loop."""
        start = len(self.listing.lines)
        most = _MOST_UNROLLED_LINES // (4 if self.listing.loops else 1)
        leaves = any(isinstance(each, ast.Break | ast.Return) for each in ast.walk(node))
        rounds = _MOST_UNROLLED_SEARCH if leaves else _MOST_UNROLLED_LINES
        if isinstance(node, ast.While):
            for _ in range(rounds):
                long = len(self.listing.lines) - start > most
                if not known(test := self.evaluate(node.test)) or long:
                    break
                if not test or not self._round(node.body, after):
                    return not test
            return None
        if isinstance(things, Range) or (isinstance(things, range) and len(things) > rounds):
            return None
        every = items(things)
        for done, thing in enumerate(every):
            # Judged by the rounds so far, or nested loops would be written again and again.
            foreseen = (len(self.listing.lines) - start) * len(every) // max(done, 1)
            if isinstance(things, range) and foreseen > most:
                return None
            self.assign(node.target, thing)
            if not self._round(node.body, after):
                return False
        return True

    def _rolled(self, node: ast.For | ast.While, things: Any, after: str) -> bool:
        listing, calls = self.listing, self.calls
        start, done = len(listing.lines), listing.label()
        # The same each time that an outer loop is written, or its names would never settle.
        counter = f"the counter at {node.lineno}:{node.col_offset}"

        def step() -> bool:
            if isinstance(node, ast.For):
                ends = [listing.value(things.start).bounds, listing.value(things.stop).bounds]
                bounds = (ends[0][0], ends[1][1] - 1)
                if things.step < 0:
                    bounds = (ends[1][0] + 1, ends[0][1])
                if isinstance(index := self.names[counter], Value):
                    index = listing.let(index.code, holding(bounds), True)
                    index = replace(index, bounds=bounds)
                self.assign(node.target, index)
                self.names[counter] = calls(operator.add, index, things.step)
            return self._round(node.body, after)

        def leave() -> bool:
            listing.jump(done, self.names)
            return False

        def body(names: Names, again: str) -> None:
            self.names = names
            if isinstance(node, ast.For):
                test = calls(
                    operator.lt if things.step > 0 else operator.gt, names[counter], things.stop
                )
            else:
                test = self.evaluate(node.test)
            if self.branch(test, step, leave):
                listing.jump(again, self.names)

        if isinstance(node, ast.For):
            self.names[counter] = things.start
        listing.loop(self.names, body)
        return self.land(done, start)
