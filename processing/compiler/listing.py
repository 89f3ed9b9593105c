"""The statements of the C function being written, and the jumps between them.

Each variable is assigned once, except where paths meet. So a Python name may change its type.
"""

# Constants are any Python objects.
# pyright: reportUnknownMemberType=false, reportUnknownArgumentType=false
# pyright: reportUnknownVariableType=false

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .values import (
    BOOL,
    C_TYPES,
    LONG,
    ULONG,
    Bounds,
    Centred,
    Unsupported,
    Value,
    cast,
    common,
    fits,
    holding,
    limits,
    literal,
    number,
)

Names = dict[str, Any]
_VARIABLE = re.compile(r"\bv\d+\b")


@dataclass(frozen=True)
class Unusable:
    """Stands for a name that the paths to here left without one meaning."""

    why: str


@dataclass
class _Jump:
    label: str
    names: Names
    moves: list[tuple[Value, str]] = field(default_factory=list[tuple[Value, str]])


class Listing:
    """Cutting `lines` short takes back all that was written since."""

    def __init__(self, real: np.dtype[Any]) -> None:
        self.real = real
        """The type of a Python float."""
        self.lines: list[str | tuple[str, str] | _Jump] = []
        self.loops = 0
        """Within how many the next line stands."""
        self._numbers = itertools.count()
        self._given: dict[str, Value] = {}
        self._tables: dict[object, Value] = {}
        self._early: dict[str, str] = {}

    def value(self, thing: Any) -> Value:
        """Any number as a `Value`."""
        if isinstance(thing := number(thing), Value):
            return thing
        if isinstance(thing, float):  # np.float64 too, or np.sqrt(2) would make all double.
            return Value(f"({literal(thing, self.real)})", self.real, True)
        if isinstance(thing, int):
            bounds = int(thing), int(thing)
            dtype = BOOL if isinstance(thing, bool) else holding(bounds)
            if not fits(bounds, dtype) and not fits(bounds, dtype := ULONG):
                raise Unsupported(f"{thing} does not fit in 64 bits")
            return Value(f"({literal(thing, dtype)})", dtype, True, bounds)
        if isinstance(thing, np.generic) and (dtype := thing.dtype) in C_TYPES:
            bounds = (0, 0) if dtype.kind == "f" else (int(thing.item()), int(thing.item()))
            return Value(f"(({C_TYPES[dtype]}){literal(thing, dtype)})", dtype, False, bounds)
        raise Unsupported(f"a number is needed here, not a {type(thing).__name__}")

    def cast(self, thing: Any, dtype: np.dtype[Any]) -> str:
        if isinstance(thing, float) and dtype.kind == "f":  # With all its digits.
            return f"({literal(thing, dtype)})"
        return cast(self.value(thing), dtype)

    def let(
        self, code: str, dtype: np.dtype[Any], weak: bool = False, bounds: Bounds | None = None
    ) -> Value:
        """A new variable. Bounds that its type cannot hold mean that it may have wrapped."""
        if bounds is None or dtype.kind == "f" or not fits(bounds, dtype):
            bounds = limits(dtype)
        value = Value(f"v{next(self._numbers)}", dtype, weak, bounds)
        # Not `const`: clang would try to fold it, along every path through the earlier variables.
        self.lines.append((value.code, f"{value.c_type} {value.code} = {code};"))
        return value

    def given(
        self, code: str, dtype: np.dtype[Any], weak: bool = False, bounds: Bounds | None = None
    ) -> Value:
        """A variable that depends on no other, so that it can be set ahead of all branches.

        A CPU cannot vectorise a load that is made only on some paths.
        """
        if code not in self._given:
            self._given[code] = value = self.let(code, dtype, weak, bounds)
            self.lines.pop()
            self._early[value.code] = f"{value.c_type} {value.code} = {code};"
        return self._given[code]

    def table(self, entries: Sequence[Any]) -> Value:
        """An array, with the type and bounds of its entries. One of constants is written once."""
        fixed = not any(isinstance(each, Value | Centred) for each in entries)
        key = fixed and (*entries, *set(map(type, entries)))
        if entry := self._tables.get(key):
            return entry
        entry = self._variable([self.value(each) for each in entries], declare=False)
        listed = ", ".join(self.cast(each, entry.dtype) for each in entries)
        line = f"const {entry.c_type} {entry.code}[] = {{{listed}}};"
        if fixed:
            self._tables[key], self._early[entry.code] = entry, line
        else:
            self.lines.append((entry.code, line))
        return entry

    def label(self) -> str:
        return f"l{next(self._numbers)}"

    def jump(self, label: str, names: Names) -> None:
        self.lines.append(_Jump(label, dict(names)))

    def land(self, label: str, since: int) -> Names | None:
        """Joins the paths that jumped to `label`. None if there are none."""
        jumps = self._jumps(label, since)
        if len(jumps) == 1 and self.lines[-1] is jumps[0]:
            self.lines.pop()
            return jumps[0].names
        if not jumps:
            return None
        self.lines.append(f"{label}:;")
        names = self._join([jump.names for jump in jumps], self._variable)
        self._connect(jumps, names)
        return names

    def loop(self, names: Names, body: Callable[[Names, str], None]) -> None:
        """Writes `body`, which jumps to the label that it gets to repeat, until its types hold."""

        def widened(values: Sequence[Value]) -> Value:
            head, joined = values[0], common(values)
            if head.code in variables and replace(head, code="") == joined:
                return head
            if joined.whole and head.code in variables:
                dtype = LONG if joined.weak and joined.dtype != BOOL else joined.dtype
                joined = replace(joined, dtype=dtype, bounds=limits(dtype))
            variables.add((joined := self._variable([joined])).code)
            return joined

        start, label, heads = len(self.lines), self.label(), names
        variables: set[str] = set()
        for _ in range(100):
            self.jump(label, names)
            self.lines.append(f"{label}:;")
            self.loops += 1
            body(dict(heads), label)
            self.loops -= 1
            jumps = self._jumps(label, start)
            joined = self._join([heads, *(jump.names for jump in jumps[1:])], widened)
            if all(_same(heads.get(name), thing) for name, thing in joined.items()):
                self._connect(jumps, heads)
                return
            heads = joined
            del self.lines[start:]
        raise Unsupported("the types of this loop's variables keep changing")

    def text(self) -> str:
        """The statements that the result depends on."""
        kept: list[str] = []
        needed: set[str] = set()
        for line in reversed(self.lines):
            if isinstance(line, _Jump):
                # Through copies, since a loop may swap its variables.
                moves = list(enumerate(line.moves))
                copies = "".join(f"const {to.c_type} m{n} = {code}; " for n, (to, code) in moves)
                copies += "".join(f"{to.code} = m{n}; " for n, (to, _) in moves)
                if len(moves) == 1:
                    copies = f"{line.moves[0][0].code} = {line.moves[0][1]}; "
                line = f"{{ {copies}goto {line.label}; }}"
            elif isinstance(line, tuple):
                if line[0] not in needed:
                    continue
                line = line[1]
            needed.update(_VARIABLE.findall(line))
            kept.append(line)
        early = {name: line for name, line in self._early.items() if name in needed}
        lines: list[str] = []
        for line in reversed(kept):
            used = list(early) if "goto" in line else _VARIABLE.findall(line)
            lines += [*(early.pop(name) for name in used if name in early), line]
        return "\n".join(f"    {line}" for line in lines)

    def _variable(self, values: Sequence[Value], declare: bool = True) -> Value:
        value = replace(common(values), code=f"v{next(self._numbers)}")
        if declare:
            self._early[value.code] = f"{value.c_type} {value.code};"
        return value

    def _jumps(self, label: str, since: int) -> list[_Jump]:
        return [j for j in self.lines[since:] if isinstance(j, _Jump) and j.label == label]

    def _join(self, paths: Sequence[Names], variable: Callable[[list[Value]], Value]) -> Names:
        def join(things: Sequence[Any]) -> Any:
            first: Any = things[0]
            if all(_same(first, each) for each in things):
                return first
            if unusable := [each for each in things if isinstance(each, Unusable)]:
                return unusable[0]
            if all(isinstance(each, tuple | list) for each in things):
                if len({len(each) for each in things}) == 1:
                    return type(first)(join(parts) for parts in zip(*things, strict=True))
            elif all(
                isinstance(each, Value | Centred | int | float | np.generic) for each in things
            ):
                return variable([self.value(each) for each in things])
            return Unusable("is not a number, or as many numbers, on every path to here")

        missing = Unusable("is not set on every path to here")
        names = dict.fromkeys(name for path in paths for name in path)
        return {name: join([path.get(name, missing) for path in paths]) for name in names}

    def _connect(self, jumps: Sequence[_Jump], names: Names) -> None:
        def connect(jump: _Jump, target: Any, source: Any) -> None:
            if isinstance(target, Value) and target != source:
                jump.moves.append((target, self.cast(source, target.dtype)))
            elif isinstance(target, tuple | list) and target is not source:
                for pair in zip(target, source, strict=True):
                    connect(jump, *pair)

        for jump in jumps:
            for name, target in names.items():
                connect(jump, target, jump.names.get(name))


def _same(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, tuple | list):
        return len(a) == len(b) and all(map(_same, a, b))
    return isinstance(a, Value | Unusable | int | float | np.generic) and repr(a) == repr(b)
