"""Python's operators on images and readings, each of which stands for a library operation."""

from collections.abc import Callable
from typing import Any, NoReturn

from ...acquisition import StrettoError

# What NumPy calls for `array & image` and the like.
_FOR_MASKS = {f"bitwise_{name}": f"logical_{name}" for name in ("and", "or", "xor")}


def _calls(name: str, *, swapped: bool = False) -> Callable[..., Any]:
    def method(*operands: object) -> Any:
        from .nodes import library  # The library is itself written with operators.

        if name not in library():
            refuse_numpy()
        return library()[name](*(reversed(operands) if swapped else operands))

    return method


class Operators:
    """`==` is left to nodes, since the engine compares stages."""

    def __array_ufunc__(self, function: Any, method: str, *operands: object, **named: Any) -> Any:
        """`np.sqrt(image)` and `array - image` are the library's operations of the same name."""
        if method != "__call__" or named:
            refuse_numpy()
        name: str = function.__name__
        return _calls(_FOR_MASKS.get(name, name))(*operands)

    __add__, __radd__ = _calls("add"), _calls("add", swapped=True)
    __sub__, __rsub__ = _calls("subtract"), _calls("subtract", swapped=True)
    __mul__, __rmul__ = _calls("multiply"), _calls("multiply", swapped=True)
    __truediv__, __rtruediv__ = _calls("divide"), _calls("divide", swapped=True)
    __floordiv__, __rfloordiv__ = _calls("floor_divide"), _calls("floor_divide", swapped=True)
    __mod__, __rmod__ = _calls("remainder"), _calls("remainder", swapped=True)
    __pow__, __rpow__ = _calls("power"), _calls("power", swapped=True)
    __and__, __rand__ = _calls("logical_and"), _calls("logical_and", swapped=True)
    __or__, __ror__ = _calls("logical_or"), _calls("logical_or", swapped=True)
    __xor__, __rxor__ = _calls("logical_xor"), _calls("logical_xor", swapped=True)
    __lt__, __le__ = _calls("less"), _calls("less_equal")
    __gt__, __ge__ = _calls("greater"), _calls("greater_equal")
    __neg__, __abs__, __invert__ = _calls("negative"), _calls("absolute"), _calls("logical_not")


def refuse_numpy(*_: object, **__: object) -> NoReturn:
    raise StrettoError(
        "A graph's image has no pixels until the graph runs, so it is no array. Use an operation "
        "of stretto.processing, such as mean(image) or crop(image, region), or a @numpy_stage."
    )


def refuse_truth() -> NoReturn:
    raise StrettoError(
        "A graph's image or reading has no value until the graph runs, so `if`, `and`, `or` and "
        "`a < b < c` cannot use it. Write `(a < b) & (b < c)`, or branch inside a @kernel."
    )
