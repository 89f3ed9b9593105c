"""Rig files: one TOML table a device, checked against what its driver's constructor takes."""

import inspect
import pkgutil
import re
import sys
import tomllib
from collections.abc import Generator, Iterable, Mapping
from contextlib import contextmanager
from importlib.metadata import entry_points
from os import PathLike
from pathlib import Path
from typing import Any, get_args, get_type_hints

import msgspec

from ..control.experiments import Counter
from ..control.feedback import ExposureLoop
from ..devices import Camera, Device, Setting, StrettoError
from .spelling import suggest

SIMULATED_RIG = Path(__file__).with_name("demos") / "rig.toml"
MAX_BYTES = 1 << 20
_CONTROLS: dict[str, type[ExposureLoop | Counter]] = {"exposure": ExposureLoop, "counter": Counter}


class RigFile:
    """The devices that a rig file names, built but not connected."""

    def __init__(self, path: str | PathLike[str] | None = None) -> None:
        self.path = Path(SIMULATED_RIG if path is None else path)
        self.instruments: dict[str, Device] = {}
        self.controls: dict[str, tuple[ExposureLoop | Counter, Camera]] = {}
        """What the session adds to a rig with a camera, and the camera that each one watches."""
        self._limits: dict[str, dict[str, Any]] = {}
        with self._about(""):
            self.tables = self._read()
        for name, table in self.tables.items():
            with self._about(f"[{name}] "):
                if name not in _CONTROLS or "driver" in table:
                    self.instruments[name] = self._instrument(name, table)
        cameras = {n: d for n, d in self.instruments.items() if isinstance(d, Camera)}
        for name, control in _CONTROLS.items():
            if name not in self.instruments and (cameras or name in self.tables):
                with self._about(f"[{name}] "):
                    options = dict(self.tables.get(name, {}))
                    camera = _choose_camera(options.pop("camera", None), cameras)
                    self.controls[name] = self._build(control, options, ["camera"]), camera

    def apply_limits(self) -> None:
        """Narrows the instruments' limits, which some know only once they are connected."""
        for name, limits in self._limits.items():
            parameters = self.instruments[name].parameters().items()
            settings = {key: value for key, value in parameters if isinstance(value, Setting)}
            for key, pair in limits.items():
                with self._about(f"[{name}] limits.{key}: "):
                    if key not in settings:
                        raise StrettoError(f"there is no such setting. {suggest(key, settings)}")
                    match pair:
                        case [low, high]:  # pyright: ignore[reportUnknownVariableType]
                            settings[key].narrow(low, high)  # pyright: ignore[reportUnknownArgumentType]
                        case _:
                            unit = settings[key].unit
                            raise StrettoError(f'give two limits, as ["0 {unit}", "10 {unit}"]')

    def _read(self) -> dict[str, dict[str, Any]]:
        try:
            with self.path.open("rb") as file:
                content = file.read(MAX_BYTES + 1)
            if len(content) > MAX_BYTES:
                raise StrettoError("this is over 1 MiB, too large for a rig file")
            text = content.decode("utf-8-sig")
        except OSError as error:
            raise StrettoError(f"cannot read the rig file: {error.strerror}") from None
        except UnicodeDecodeError:
            raise StrettoError("this is not UTF-8 text; save it as UTF-8") from None
        try:
            tables = tomllib.loads(text)
        except (ValueError, RecursionError) as error:
            # The line's repr shows what the eye misses, such as a no-break space.
            numbers = re.findall(r"\(at line (\d+)", str(error))[-1:]
            line = "".join(f": {text.split(chr(10))[int(n) - 1]!r:.120}" for n in numbers)
            raise StrettoError(f"this is not valid TOML: {error}{line}") from None
        for name, table in tables.items():
            if not isinstance(table, dict):
                raise StrettoError(
                    f"{name!r} must be a device's table, as [laser], or stand in one"
                )
        if not tables:
            raise StrettoError('it names no device; add a table such as [laser], with a "driver"')
        return tables

    def _instrument(self, name: str, table: dict[str, Any]) -> Device:
        options = dict(table)
        driver, limits = options.pop("driver", None), options.pop("limits", {})
        if not isinstance(driver, str):
            for key in options:
                if "Did" in suggest(key, ["driver"]):
                    raise StrettoError(f"has the unknown key {key!r}. {suggest(key, ['driver'])}")
            hint = suggest(name, _CONTROLS)
            raise StrettoError(f'needs a key driver = "...". {hint * ("Did" in hint)}'.rstrip())
        if not isinstance(limits, dict):
            raise StrettoError('limits must name a setting, as limits.power = ["0 mW", "40 mW"]')
        self._limits[name] = limits
        return self._build(self._driver(driver), options, ["driver", "limits"])

    def _driver(self, name: str) -> type[Device]:
        installed = entry_points(group="stretto.drivers")
        if name not in installed.names and ":" not in name:
            raise StrettoError(f"has the unknown driver {name!r}. {suggest(name, installed.names)}")
        if ":" in name and (folder := str(self.path.parent.resolve())) not in sys.path:
            sys.path.append(folder)
        try:
            driver = pkgutil.resolve_name(name) if ":" in name else installed[name].load()
        except AttributeError as error:
            hint = suggest(error.name, dir(error.obj)) if error.name else ""
            raise StrettoError(f"cannot load the driver {name!r}: {error}. {hint}") from None
        except Exception as error:
            raise StrettoError(f"cannot load the driver {name!r}: {error}") from None
        if not (isinstance(driver, type) and issubclass(driver, Device)):
            raise StrettoError(f"the driver {name!r} is not a subclass of stretto.devices.Device")
        return driver

    def _build(self, driver: type[Any], options: dict[str, Any], also: Iterable[str]) -> Any:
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
            if hasattr(option, "__struct_fields__") and hasattr(value, "keys"):
                _refuse_unknown(value, option.__struct_fields__)
        try:
            return msgspec.convert(value, kind)
        except TypeError:  # a type that TOML cannot spell out, such as Amount: the driver checks it
            return value
        except msgspec.ValidationError as error:
            choices = [arg for arg in get_args(kind) if isinstance(arg, str)]
            hint = suggest(str(value), choices) if choices else ""
            if str in (kind, *get_args(kind)) and isinstance(value, int | float):
                hint = "Write it in quotes, with its unit if it has one."
            raise StrettoError(f"{key} = {value!r:.80}: {error}. {hint}".rstrip()) from None

    @contextmanager
    def _about(self, where: str) -> Generator[None]:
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


def _choose_camera(name: object, cameras: Mapping[str, Camera]) -> Camera:
    if not cameras:
        raise StrettoError("the rig has no camera for it")
    if name is None and len(cameras) == 1:
        return next(iter(cameras.values()))
    if name is None:
        raise StrettoError(f'needs a key camera = "...". {suggest("", cameras)}')
    if str(name) not in cameras:
        raise StrettoError(f"there is no camera {name!r}. {suggest(str(name), cameras)}")
    return cameras[str(name)]
