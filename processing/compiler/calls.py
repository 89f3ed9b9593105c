"""Python's operators and the functions of `builtins`, `math` and NumPy, inside a kernel."""

# Constants are any Python objects.
# pyright: reportUnknownMemberType=false, reportUnknownArgumentType=false
# pyright: reportUnknownVariableType=false, reportUnknownLambdaType=false

import math
import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from .arithmetic import apply, extreme, select
from .images import LARGEST_WINDOW, Pixels, coordinate, position
from .listing import Listing
from .values import (
    BOOL,
    C_TYPES,
    DOUBLE,
    FLOAT,
    INT,
    LONG,
    ULONG,
    Unsupported,
    Value,
    cast,
    holding,
    limits,
    number,
)

_MOST_ITEMS = 1 << 16
_MOST_SORTED = 225  # More would take many minutes to compile.
_OPERATORS: dict[Any, np.ufunc] = {
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.truediv: np.divide,
    operator.floordiv: np.floor_divide,
    operator.mod: np.remainder,
    operator.pow: np.power,
    operator.lshift: np.left_shift,
    operator.rshift: np.right_shift,
    operator.and_: np.bitwise_and,
    operator.or_: np.bitwise_or,
    operator.xor: np.bitwise_xor,
    operator.neg: np.negative,
    operator.pos: np.positive,
    operator.invert: np.invert,
    operator.not_: np.logical_not,
    operator.lt: np.less,
    operator.le: np.less_equal,
    operator.gt: np.greater,
    operator.ge: np.greater_equal,
    operator.eq: np.equal,
    operator.ne: np.not_equal,
    abs: np.absolute,
    pow: np.power,
}
_STRUCTURAL = {len, zip, enumerate, reversed, list, tuple, slice, operator.is_, operator.is_not}
_CONTAINERS = (tuple, list, np.ndarray)


@dataclass(frozen=True)
class Range:
    """A range whose ends are known only when the kernel runs."""

    start: Any
    stop: Any
    step: int = 1


def multiply_add(a: Any, b: Any, c: Any) -> Any:
    """For the library: in float32, and in one instruction where the device has it."""
    return a * b + c


def known(thing: Any) -> bool:
    """Whether it is a constant, through and through."""
    if isinstance(thing, np.ndarray):
        array: Any = thing
        return array.dtype != object or all(map(known, array.flat))
    if isinstance(thing, tuple | list):
        return all(map(known, thing))
    return not isinstance(thing, Value | Pixels | Range)


def items(thing: Any) -> list[Any]:
    if isinstance(thing, Value | Pixels | Range):
        raise Unsupported("this needs a sequence whose length is constant")
    if isinstance(thing, range) and len(thing) > _MOST_ITEMS:
        raise Unsupported(f"a sequence in a kernel has at most {_MOST_ITEMS} items")
    return list(thing)


class Calls:
    """Works out what is constant, and writes code for the rest."""

    def __init__(self, listing: Listing) -> None:
        self._listing = listing
        self._special: dict[Any, Callable[..., Any]] = {
            position: lambda: (coordinate(listing, "y"), coordinate(listing, "x")),
            range: self._range,
            multiply_add: lambda *things: listing.let(
                "{} * {} + {}".format(*(listing.cast(each, FLOAT) for each in things)), FLOAT
            ),
            bool: lambda x: listing.let(cast(x, BOOL), BOOL, True),
            int: self._int,
            float: self._float,
            round: lambda x: self._int(x if x.whole else self(np.rint, x)),
            np.round: lambda x: x if getattr(x, "whole", False) else self(np.rint, x),
            divmod: lambda a, b: (self(operator.floordiv, a, b), self(operator.mod, a, b)),
            min: partial(self._extreme, min),
            max: partial(self._extreme, max),
            sum: lambda things, start=0: self._fold(operator.add, [start, *items(things)]),
            any: lambda things: self(bool, self._fold(np.logical_or, [False, *items(things)])),
            all: lambda things: self(bool, self._fold(np.logical_and, [True, *items(things)])),
            sorted: lambda things: self._sorted(items(things)),
            operator.contains: lambda things, x: self(
                any, [self(operator.eq, x, each) for each in items(things)]
            ),
            np.array: lambda things: np.array(things, object),
            np.where: partial(self._each, self._where),
            np.clip: self._clip,
            np.sum: self._sum,
            np.mean: self._mean,
            np.median: self._median,
            np.var: self._variance,
            np.std: lambda things: self(np.sqrt, self._variance(things)),
            np.min: lambda things: self._fold(np.minimum, _flat(things)),
            np.max: lambda things: self._fold(np.maximum, _flat(things)),
            np.any: lambda things: self._fold(np.logical_or, [False, *_flat(things)]),
            np.all: lambda things: self._fold(np.logical_and, [True, *_flat(things)]),
        }
        for name in ("floor", "ceil", "trunc"):
            self._special[getattr(math, name)] = partial(self._rounded, getattr(np, name))

    def __call__(self, function: Any, *things: Any, **named: Any) -> Any:
        name = getattr(function, "__name__", repr(function))
        if function in _STRUCTURAL:
            result = function(*things, **named)
            return list(result) if isinstance(result, Iterator) else result
        from_math = getattr(math, name, None) is function
        from_numpy = getattr(np, name, None) is function
        if not (from_math or from_numpy or function in _OPERATORS or function in self._special):
            raise Unsupported(f"{name}() cannot be called in a kernel, unless it is a @kernel too")
        if known([*things, *named.values()]) and function not in (position, np.float64):
            with np.errstate(all="ignore"):
                return function(*things, **named)
        if named:
            raise Unsupported(f"in a kernel, {name}() takes no keywords")
        things = tuple(map(number, things))
        if function in self._special:
            return self._special[function](*things)
        if function in _OPERATORS:
            if any(isinstance(each, tuple | list) for each in things) and not any(
                isinstance(each, np.ndarray) for each in things
            ):
                if function not in (operator.add, operator.mul):
                    raise Unsupported("a number is needed here, not a sequence")
                return function(*things)
            function = _OPERATORS[function]
        elif from_math:
            function = None if function is math.remainder else getattr(np, name, None)
            things = tuple(self(float, each) for each in things)
            if function is np.log and len(things) == 2:
                return self(operator.truediv, *(self(math.log, each) for each in things))
        if isinstance(function, np.ufunc):
            return self._each(partial(apply, self._listing, function), *things)
        if isinstance(function, type) and np.dtype(function) in C_TYPES:
            return self._each(partial(self._convert, np.dtype(function)), *things)
        raise Unsupported(f"in a kernel, {name}() works only on constants")

    def pick(self, things: Any, index: Any) -> Any:
        """`things[index]`. An index that is out of range gives the nearest end."""
        if isinstance(things, Pixels):
            return things.near(tuple(map(number, index)) if type(index) is tuple else index)
        if isinstance(things, Value):
            raise Unsupported("this is a number: only an image, as it was passed, has neighbours")
        if known(index):
            nested = isinstance(index, tuple) and isinstance(things, tuple | list)
            whole: Any = np.array(things, object) if nested else things
            return whole[index]
        table = np.array(things, None if isinstance(things, np.ndarray) else object)
        _refuse_image(table.size, _MOST_ITEMS)
        indices: Any = index if isinstance(index, tuple) else (index,)
        if len(indices) != table.ndim:
            raise Unsupported(f"give this table all its {table.ndim} indices at once, as in [i, j]")
        place = 0
        for each, side in zip(map(number, indices), table.shape, strict=True):
            if not self._listing.value(each).whole:
                raise Unsupported("an index must be a whole number: use int() or //")
            each = self(int, each)
            each = self._where(self(operator.lt, each, 0), self(operator.add, each, side), each)
            each = self(min, self(max, each, 0), side - 1)
            place = self(operator.add, self(operator.mul, place, side), each)
        entry = self._listing.table(list(table.flat))
        code = f"{entry.code}[{self._listing.cast(place, INT)}]"
        return self._listing.let(code, entry.dtype, entry.weak, entry.bounds)

    def _each(self, function: Callable[..., Any], *things: Any) -> Any:
        """Applies it to numbers, or to each of those in windows and tables."""
        if not any(isinstance(each, _CONTAINERS) for each in things):
            return function(*things)
        arrays = [x if isinstance(x, np.ndarray) else np.array(x, object) for x in things]
        together = np.broadcast(*arrays)
        _refuse_image(together.size, LARGEST_WINDOW)
        results = [function(*map(number, each)) for each in together]
        return np.array(results, object).reshape(together.shape)

    def _fold(self, function: Any, things: Iterable[Any]) -> Any:
        return number(reduce(partial(self, function), things))

    def _range(self, *ends: Any) -> Range:
        if not all(self._listing.value(each).whole for each in ends) or not known(ends[2:]):
            raise Unsupported("a range needs whole numbers, and a constant step")
        range(0, 1, *ends[2:])
        return Range(*(self(int, each) for each in (ends if len(ends) > 1 else (0, *ends))))

    def _int(self, x: Value) -> Value:
        dtype = holding(x.bounds) if x.whole else LONG
        return self._listing.let(cast(x, dtype), dtype, True, x.bounds if x.whole else None)

    def _float(self, x: Value) -> Value:
        dtype = DOUBLE if x.dtype == DOUBLE else self._listing.real
        return self._listing.let(cast(x, dtype), dtype, dtype == self._listing.real)

    def _rounded(self, function: np.ufunc, x: Value) -> Value:
        return self._int(self(function, x))

    def _convert(self, dtype: np.dtype[Any], thing: Any) -> Value:
        value = self._listing.value(thing)
        if value.dtype == dtype:
            return replace(value, weak=False)
        bounds = value.bounds if value.whole and dtype != BOOL else None
        return self._listing.let(self._listing.cast(thing, dtype), dtype, False, bounds)

    def _where(self, condition: Any, yes: Any, no: Any) -> Any:
        if known(condition):
            return yes if condition else no
        return select(self._listing, condition, yes, no)

    def _clip(self, x: Any, low: Any, high: Any) -> Any:
        """As in NumPy, an end may be None, or a Python integer beyond the type's own."""
        least, most = limits(x.dtype) if getattr(x, "whole", False) else (-math.inf, math.inf)
        if low is not None and not (isinstance(low, int) and low < least):
            x = self(np.maximum, x, low)
        if high is not None and not (isinstance(high, int) and high > most):
            x = self(np.minimum, x, high)
        return x

    def _extreme(self, which: Any, *things: Any) -> Any:
        numbers = map(number, things if len(things) > 1 else items(*things))
        return reduce(partial(extreme, self._listing, which), numbers)

    def _sum(self, things: Any) -> Any:
        values = [self._listing.value(each) for each in _flat(things)]
        unsigned = all(each.dtype.kind == "u" for each in values)
        start = [(ULONG if unsigned else LONG).type(0)] * all(each.whole for each in values)
        return self._fold(operator.add, [*start, *values])

    def _mean(self, things: Any) -> Any:
        terms = [self(operator.mul, each, 1.0) for each in _flat(things)]
        return self(operator.truediv, self._fold(operator.add, terms), len(terms))

    def _variance(self, things: Any) -> Any:
        mean = self._mean(things)
        return self._mean([self(np.square, self(operator.sub, x, mean)) for x in _flat(things)])

    def _median(self, things: Any) -> Any:
        ranked = self._sorted(values := _flat(things))
        middle = self._mean(ranked[(len(ranked) - 1) // 2 : len(ranked) // 2 + 1])
        return self._where(self(any, [self(np.isnan, x) for x in values]), math.nan, middle)

    def _sorted(self, things: list[Any]) -> list[Any]:
        """Batcher's merge exchange. It has no branches, and what no one reads is dropped."""
        things, count = list(map(number, things)), len(things)
        if count > _MOST_SORTED:
            raise Unsupported(f"a kernel sorts at most {_MOST_SORTED} values: use median(image)")
        top = 1 << (count - 1).bit_length() >> 1
        for p in (top >> n for n in range(top.bit_length())):
            q, r, distance = top, 0, p
            while distance:
                for i in range(count - distance):
                    if i & p == r:
                        a, b = things[i], things[i + distance]
                        things[i], things[i + distance] = self(min, a, b), self(max, b, a)
                distance, q, r = q - p, q >> 1, p
        return things


def _refuse_image(size: int, most: int) -> None:
    if size > most:
        raise Unsupported(
            f"an array has at most {most} numbers here, not {size}: pass an image as an argument"
        )


def _flat(things: Any) -> list[Any]:
    if not isinstance(things, _CONTAINERS):
        raise Unsupported("this takes a window, such as image[-1:2, -1:2], or a list")
    return [number(each) for each in np.array(things, object).flat]
