"""A rig file's TOML: one table a device, checked against what its driver's constructor takes."""

import inspect
import pkgutil
import re
import sys
from collections.abc import Generator, Iterable
from contextlib import contextmanager
from functools import cache
from importlib.metadata import EntryPoints, entry_points
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints

import msgspec

from ...devices import Device, StrettoError, parse_toml
from ..spelling import suggest

MAX_BYTES = 1 << 20
MAX_TABLES = 500
_DRIVERLESS = ("exposure", "counter", "tomography", "interlocks")


class RigTables:
    """The tables of a rig file, or of the `text` that it once had, and the means to build them."""

    def __init__(self, path: Path, text: str | None = None) -> None:
        self.path = path
        with self.about(""):
            self.text = self._read() if text is None else text
            self.tables = self._parse(self.text)
        self.notify = None
        """Apart from the tables, which a run keeps: a webhook's address is a secret."""
        if "driver" not in self.tables.get("notify", ()):
            self.notify = self.tables.pop("notify", None)

    def names(self) -> list[str]:
        """Of its devices, graphs and interlocks."""
        devices = [name for name in self.tables if name != "interlocks"]
        return [*devices, *self.tables.get("interlocks", ())]

    def instrument_names(self) -> list[str]:
        return [
            name
            for name, table in self.tables.items()
            if "driver" in table or not (name in _DRIVERLESS or "graph" in table)
        ]

    def drivers(self) -> dict[str, type[Device]]:
        """The class of each instrument."""
        return {name: self.driver(name) for name in self.instrument_names()}

    def driver(self, name: str) -> type[Device]:
        with self.about(f"[{name}] "):
            if isinstance(driver := self.tables[name].get("driver"), str):
                return self._load(driver)
            for key in self.tables[name]:
                if key != "driver" and "Did" in (hint := suggest(key, ["driver"])):
                    raise StrettoError(f"has the unknown key {key!r}. {hint}")
            hint = suggest(name, (*_DRIVERLESS, "notify"))
            raise StrettoError(f'needs a key driver = "...". {hint * ("Did" in hint)}'.rstrip())

    def instrument(self, name: str, driver: type[Device]) -> Device:
        ours = ("driver", "limits")
        options = {key: value for key, value in self.tables[name].items() if key not in ours}
        with self.about(f"[{name}] "):
            return self.build(driver, options, ours)

    def resolve(self, name: str, what: str) -> Any:
        """Finds a "module:name", also beside the rig file."""
        if (folder := str(self.path.parent.resolve())) not in sys.path:
            sys.path.append(folder)
        with _loading(f"{what} {name!r}"):
            return pkgutil.resolve_name(name)

    def _read(self) -> str:
        try:
            with self.path.open("rb") as file:
                content = file.read(MAX_BYTES + 1)
            if len(content) > MAX_BYTES:
                raise StrettoError("this is over 1 MiB, too large for a rig file")
            return content.decode("utf-8-sig")
        except OSError as error:
            raise StrettoError(f"cannot read the rig file: {error.strerror}") from None
        except UnicodeDecodeError:
            raise StrettoError("this is not UTF-8 text; save it as UTF-8") from None

    def _parse(self, text: str) -> dict[str, dict[str, Any]]:
        try:
            tables = parse_toml(text)
        except (ValueError, RecursionError) as error:
            # The line's repr shows what the eye misses, such as a no-break space.
            numbers = re.findall(r"\(at line (\d+)", str(error))[-1:]
            line = "".join(f": {text.split(chr(10))[int(n) - 1]!r:.120}" for n in numbers)
            raise StrettoError(f"this is not valid TOML: {error}{line}") from None
        if len(tables) > MAX_TABLES:
            raise StrettoError(f"a rig may have {MAX_TABLES} tables, not {len(tables):,}")
        for name, table in tables.items():
            if name == "safety":
                raise StrettoError(
                    "[safety] is not a table of yours: write an interlock as [interlocks.NAME], "
                    "and give a device another name"
                )
            if name == "interlocks" and not isinstance(table, dict):
                raise StrettoError("write each interlock as a table [interlocks.NAME]")
            if not isinstance(table, dict):
                raise StrettoError(
                    f"{name!r} must be a device's table, as [laser], or stand in one"
                )
        if not tables:
            raise StrettoError('it names no device; add a table such as [laser], with a "driver"')
        return tables

    def _load(self, name: str) -> type[Device]:
        if ":" in name:
            driver = self.resolve(name, "driver")
        elif name in (installed := _drivers(name)).names:
            with _loading(f"driver {name!r}"):
                driver = installed[name].load()
        else:
            raise StrettoError(f"has the unknown driver {name!r}. {suggest(name, installed.names)}")
        if not (isinstance(driver, type) and issubclass(driver, Device)):
            raise StrettoError(f"the driver {name!r} is not a subclass of stretto.devices.Device")
        return driver

    def build(self, driver: type[Any], options: dict[str, Any], also: Iterable[str]) -> Any:
        types, required = _keys(driver)
        _refuse_unknown(options, [*types, *also])
        if missing := [key for key in required if key not in options]:
            raise StrettoError(f"needs the key {missing[0]!r}")
        values = {key: self._convert(key, value, types[key]) for key, value in options.items()}
        try:
            return driver(**values)
        except StrettoError as error:
            keys = [key for key, value in options.items() if repr(value) in str(error)]
            error.args = (f"{keys[0]}: {error}" if len(keys) == 1 else str(error),)
            raise
        except Exception as error:
            raise StrettoError(f"its driver raised {error!r}") from None

    def _convert(self, key: str, value: Any, kind: Any) -> Any:
        if Path in (kind, *get_args(kind)) and type(value) is str:
            return self.path.parent / Path(value).expanduser()
        for option in (kind, *get_args(kind)):
            if get_origin(option) is dict and hasattr(value, "keys"):  # its values may be paths
                inner = get_args(option)[1]
                return {name: self._convert(f"{key}.{name}", value[name], inner) for name in value}
            if hasattr(option, "__struct_fields__") and hasattr(value, "keys"):
                _refuse_unknown(value, option.__struct_fields__)
        try:
            return msgspec.convert(value, kind)
        except TypeError:  # a type that TOML cannot spell out, such as Amount: the driver checks it
            return value
        except msgspec.ValidationError as error:
            literals = (arg for option in (kind, *get_args(kind)) for arg in get_args(option))
            choices = [arg for arg in literals if isinstance(arg, str)]
            hint = suggest(str(value), choices) if choices else ""
            if str in (kind, *get_args(kind)) and isinstance(value, int | float):
                hint = "Write it in quotes, with its unit if it has one."
            elif list[str] in (kind, *get_args(kind)) and isinstance(value, str):
                hint = f"Write it as a list: {msgspec.json.encode(value.split()).decode():.120}"
            elif kind is bool:
                hint = "Write true or false, with no quotes."
            raise StrettoError(f"{key} = {value!r:.80}: {error}. {hint}".rstrip()) from None

    @contextmanager
    def about(self, where: str) -> Generator[None]:
        try:
            yield
        except StrettoError as error:
            error.args = (f"{self.path}: {where}{error}",)
            raise


def _keys(driver: type[Any]) -> tuple[dict[str, Any], list[str]]:
    """The types of a driver's keys, and the keys that have no default."""
    hints = get_type_hints(driver.__init__, include_extras=True)
    types: dict[str, Any] = {}
    required: list[str] = []
    for name, parameter in inspect.signature(driver).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            for keys in get_args(hints.get(name)):  # Unpack[SomeTypedDict]
                types |= get_type_hints(keys)
        elif parameter.kind is not parameter.VAR_POSITIONAL:
            types[name] = hints.get(name, Any)
            required += [name] * (parameter.default is parameter.empty)
    return types, required


def _refuse_unknown(keys: Iterable[str], valid: Iterable[str]) -> None:
    for key in keys:
        if key not in valid:
            raise StrettoError(f"has the unknown key {key!r}. {suggest(key, valid)}")


@cache
def installed_drivers() -> EntryPoints:
    """Reads a file of every installed package, which takes tens of milliseconds."""
    return entry_points(group="stretto.drivers")


def _drivers(wanted: str) -> EntryPoints:
    if wanted not in installed_drivers().names:  # it may have been installed since
        installed_drivers.cache_clear()
    return installed_drivers()


@contextmanager
def _loading(what: str) -> Generator[None]:
    try:
        yield
    except AttributeError as error:
        hint = suggest(error.name, dir(error.obj)) if error.name else ""
        raise StrettoError(f"cannot load the {what}: {error}. {hint}") from None
    except Exception as error:
        raise StrettoError(f"cannot load the {what}: {error}") from None
