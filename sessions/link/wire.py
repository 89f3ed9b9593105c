"""What crosses the socket: msgpack, in which quantities, records and errors keep their types."""

import importlib
import sys
from typing import Any

import msgspec

from ...devices import Quantity, StrettoError, quantity

_QUANTITY = 1


def _pack(value: Any) -> Any:
    if isinstance(value, Quantity) or hasattr(value, "units"):
        value = quantity(value)
        pair = msgspec.msgpack.encode((float(value.magnitude), value.unit))
        return msgspec.msgpack.Ext(_QUANTITY, pair)
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays
        return value.tolist()
    raise StrettoError(f"a {type(value).__name__} cannot be sent to or from a device")


def _unpack(code: int, data: memoryview) -> Quantity:
    return Quantity(*msgspec.msgpack.decode(data, type=tuple[float, str]))


encode = msgspec.msgpack.Encoder(enc_hook=_pack).encode
decode = msgspec.msgpack.Decoder(tuple[str, int, Any], ext_hook=_unpack).decode
"""A message is what it asks or tells, the number of the request, and a body."""


def from_value(value: object) -> tuple[str, object]:
    return _name(type(value)) if isinstance(value, msgspec.Struct) else "", value


def to_value(name: str, value: Any) -> Any:
    """A record of a class that this process does not know stays a dict."""
    kind = name and _find(name, msgspec.Struct)
    return msgspec.convert(value, kind) if kind else value


def from_error(error: Exception) -> tuple[list[str], str]:
    message = str(error) if isinstance(error, StrettoError) else f"the rig raised {error!r}"
    return [_name(kind) for kind in type(error).__mro__], message


def to_error(names: list[str], message: str) -> StrettoError:
    """The error as the nearest of its classes that this process knows."""
    for name in names:
        if kind := _find(name, StrettoError):
            return kind.__new__(kind, message)  # its own constructor may take other arguments
    return StrettoError(message)


def _name(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def _find(name: str, base: type) -> Any:
    module, _, attribute = name.partition(":")
    if module not in sys.modules and module.startswith("stretto."):  # a message imports no other
        importlib.import_module(module)
    kind = getattr(sys.modules.get(module), attribute, None)
    return kind if isinstance(kind, type) and issubclass(kind, base) else None
