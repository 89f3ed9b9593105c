"""Completes names, attributes and arguments, and inside a string the units that fit there."""

import ast
import builtins
import inspect
import keyword
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from .names import BLOCKS, MODULES, preload, resolve, verb_of
from .tables import is_device, is_parameter, is_rig, limits_of, member_of, summary

_UNITS = (
    ("uL/min", "uL/s", "uL/h", "mL/min", "mL/h", "nL/min"),
    ("uL", "mL", "nL"),
    ("mW", "uW", "W"),
    ("s", "ms", "us", "min", "h"),
    ("degC", "K"),
    ("um", "mm", "nm"),
    ("deg", "mrad", "rad"),
    ("Hz", "kHz", "1/s", "1/min"),
    ("mA", "uA", "A"),
    ("V", "mV"),
    ("mbar", "bar", "kPa", "Pa"),
    ("%",),
)
_BY_ARGUMENT = {"volume": "uL", "precision": "%"} | dict.fromkeys(
    ("duration", "timeout", "hold", "over", "settle", "valid_time", "debounce", "before", "after"),
    "s",
)
_PATH = r"""[^\W\d]\w*(?:\.\w+|\[(?:"[^"]*"|'[^']*')\])*"""
_TOKEN = re.compile(rf""""[^"]*"|'[^']*'|(?P<quote>["']).*|(?P<call>{_PATH})?[(\[{{]|\w+|.""", re.S)


class Names(Completer):
    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace

    def get_completions(
        self, document: Document, complete_event: CompleteEvent
    ) -> Iterator[Completion]:
        before = document.text_before_cursor
        calls: list[re.Match[str]] = []
        string = None
        for token in _TOKEN.finditer(before):
            if token["quote"]:
                string = token
            elif token[0][-1] in "([{":
                calls.append(token)
            elif token[0] in ")]}" and calls:
                calls.pop()
        call = next((token for token in reversed(calls) if token["call"]), None)
        function = self._find(call["call"]) if call else None
        if string:
            arguments = before[call.end() : string.start()] if call else ""
            found = self._in_string(before[: string.start()], string[0][1:], function, arguments)
        else:
            found = self._in_code(before, function)
        for word, typed, about in found:
            if word.startswith(typed.lstrip()) and (typed[:1] == "_" or word[:1] != "_"):
                yield Completion(word, -len(typed), word.strip(), about)

    def _find(self, path: str) -> Any:
        with suppress(Exception):
            preload(re.findall(r"^\w+", path), self._namespace)
            return resolve(ast.parse(path, mode="eval").body, self._namespace)

    def _in_code(self, before: str, function: Any) -> Iterator[tuple[str, str, str]]:
        if dotted := re.search(rf"({_PATH})\.(\w*)$", before[-300:]):
            if (owner := self._find(dotted[1])) is not None:
                yield from ((name, dotted[2], about) for name, about in _members(owner))
        elif word := re.search(r"(?<![.\w])([^\W\d]\w*|)$", before[-300:]):
            yield from ((f"{name}=", word[1], "argument") for name in _arguments(function))
            names = {*self._namespace, *MODULES, *BLOCKS}
            names |= {*dir(builtins), *keyword.kwlist} if word[1] else set[str]()
            for name in sorted(name for name in names if name.startswith(word[1])):
                thing = None if name in MODULES else self._find(name)
                yield name, word[1], summary(thing.__doc__) if inspect.isroutine(thing) else ""

    def _in_string(
        self, before: str, text: str, function: Any, arguments: str
    ) -> Iterator[tuple[str, str, str]]:
        if is_rig(function):
            yield from ((name, text, about) for name, about in _members(function))
        elif amount := re.fullmatch(r"[-+]?[\d.]+(?:[eE][-+]?\d+)?( ?)(\S*)", text):
            unit, about = self._unit(before, function, arguments)
            kinds = [kind for kind in _UNITS if unit in kind] or ([(unit,)] if unit else _UNITS)
            space = " " * (not amount[1] and not amount[2])
            for name in dict.fromkeys([unit] * bool(unit) + [u for kind in kinds for u in kind]):
                yield space + name, amount[2], about

    def _unit(self, before: str, function: Any, arguments: str) -> tuple[str, str]:
        """The unit that the string at the cursor should have, and the limits there."""
        named = re.search(r"(\w+) ?= ?[(\[]?$", arguments)
        name = named[1] if named else "".join(_arguments(function)[arguments.count(",") :][:1])
        if unit := _BY_ARGUMENT.get(name):
            return unit, ""
        paths = re.findall(_PATH, re.sub(r"\.[gs]et\b", "", before.rpartition("\n")[2]))
        parameter = next(filter(is_parameter, map(self._find, reversed(paths))), None)
        if name == "distance":
            parameter = getattr(getattr(function, "device", None), "position", None)
        if parameter is None or not parameter.unit:
            return "", ""
        if name == "rate" and "/" not in parameter.unit:
            return f"{parameter.unit.replace('degC', 'K')}/min", ""
        return parameter.unit, limits_of(member_of(parameter))


def _members(owner: Any) -> Iterator[tuple[str, str]]:
    if is_rig(owner):
        for device in sorted(owner, key=lambda device: device.description.built_in):
            yield device.name, summary(device.description.help)
    elif is_device(owner):
        for name, member in owner.description.members.items():
            unit = f"{member.kind}, {member.unit}" if member.unit else member.kind
            yield name, summary(member.help) or limits_of(member) or unit
    elif is_parameter(owner):
        yield from ((name, "") for name in ("get", "set", "unit", "limits") if name in dir(owner))
    else:
        yield from ((name, "") for name in dir(owner))


def _arguments(function: Any) -> list[str]:
    with suppress(Exception):
        if verb_of(function) in ("command", "stream"):
            tree: Any = ast.parse(f"def _{member_of(function).signature}: ...").body[0]
            return [argument.arg for argument in tree.args.args + tree.args.kwonlyargs]
        parameters = inspect.signature(function).parameters.values()
        return [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    return []
