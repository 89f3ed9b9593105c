"""Turns a protocol's typed arguments into options of `stretto run`."""

import inspect
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, get_type_hints

from ...devices import StrettoError
from ..loading.protocol_file import ProtocolFile

if TYPE_CHECKING:
    from cyclopts import App

_TAKEN = (
    *("rig", "out", "help", "resume", "dry_run", "landing_rate", "assume", "server"),
    *("page", "page_port", "page_host", "page_certificate", "page_key"),
)


def parse_options(file: ProtocolFile, options: Sequence[str], advice: str = "") -> dict[str, Any]:
    """The arguments after `rig`, with their defaults. For `--help`, it prints and exits."""
    parameters, defaults = _parameters(file)
    if not options and len(defaults) == len(parameters):
        return defaults

    from cyclopts import CycloptsError

    try:
        arguments = parser_of(file)(list(options), exit_on_error=False, print_error=False)
    except CycloptsError as error:
        advice = advice or f"See `stretto run {file.path} --help`."
        raise StrettoError(f"{error} {advice}") from None
    return sys.exit(0) if arguments is None else arguments


def _parameters(file: ProtocolFile) -> tuple[list[inspect.Parameter], dict[str, Any]]:
    _, *parameters = inspect.signature(file.function).parameters.values()
    parameters = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    if taken := [p.name for p in parameters if p.name in _TAKEN]:
        option = taken[0].replace("_", "-")
        raise StrettoError(f"{file.path}: rename `{taken[0]}`; --{option} belongs to `stretto run`")
    return parameters, {p.name: p.default for p in parameters if p.default is not p.empty}


def parser_of(file: ProtocolFile) -> "App":
    """Calling it with options returns the arguments."""
    from cyclopts import App, Parameter

    parameters, defaults = _parameters(file)

    def given(**arguments: Any) -> dict[str, Any]:
        return defaults | arguments

    given.__doc__ = file.function.__doc__
    given.__annotations__ = {
        p.name: p.annotation for p in parameters if p.annotation is not p.empty
    }
    try:
        hints = get_type_hints(given, vars(file.module), include_extras=True)
    except NameError as error:
        raise StrettoError(
            f"{file.path}: in the types of the protocol's arguments, {error}"
        ) from None
    given.__annotations__ = hints
    given.__dict__["__signature__"] = inspect.Signature(
        [p.replace(kind=p.KEYWORD_ONLY, annotation=hints.get(p.name, p.empty)) for p in parameters]
    )
    usage = f"Usage: stretto run {file.path} [--rig FILE] [--out RUN] [--dry-run] [OPTIONS]"
    return App(
        usage=usage,
        version_flags=(),
        default_command=given,
        result_action="return_value",
        default_parameter=Parameter(allow_leading_hyphen=True),  # as in "-5 degC"
    )
