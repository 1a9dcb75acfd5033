"""Settings before validation: layers of TOML, each value remembering where it was written."""

import copy
import os
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from fedaudio.errors import UserError

Key = tuple[str, ...]


@dataclass(frozen=True)
class Origin:
    name: str
    """For messages: a file, or "--set"."""
    folder: Path = field(default_factory=Path.cwd)
    """What relative paths are relative to."""


@dataclass(frozen=True)
class Draft:
    values: dict[str, Any] = field(default_factory=dict)
    origins: dict[Key, Origin] = field(default_factory=dict)

    def overlaid(self, table: Mapping[str, Any], origin: Origin) -> Self:
        result = type(self)(copy.deepcopy(self.values), dict(self.origins))
        result._merge(result.values, table, (), origin)
        return result

    def origin(self, key: Key) -> Origin:
        """Where the key, or else the nearest table around it, was last written."""
        while key and key not in self.origins:
            key = key[:-1]
        return self.origins.get(key, Origin("the experiment"))

    def _merge(self, target: dict[str, Any], table: Mapping[str, Any], at: Key, origin: Origin) -> None:
        if len(at) == 1 and "name" in table and table["name"] != target.get("name"):
            target.clear()  # The old plugin's options mean nothing to the new one.
        for name, value in table.items():
            self.origins[*at, name] = origin
            if isinstance(value, Mapping):
                if not isinstance(target.get(name), dict):
                    target[name] = {}
                self._merge(target[name], value, (*at, name), origin)
            else:
                target[name] = value


def user_path(text: str | Path) -> Path:
    """With `~` expanded. Unlike Path.expanduser, it leaves `~typo` alone, to be reported as not found."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


def parse_assignment(text: str, option: str) -> tuple[str, Any]:
    """KEY=VALUE from the command line. The value is TOML if it parses as such, and otherwise text."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not (key and equals):
        raise UserError(f"{option} takes KEY=VALUE, as in federation.rounds=50, not {text!r}.")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key, value


def nested(assignments: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """A table from dotted keys and their values."""
    result: dict[str, Any] = {}
    for dotted, value in assignments:
        *tables, last = dotted.split(".")
        target = result
        for name in tables:
            if not isinstance(target.get(name), dict):
                target[name] = {}
            target = target[name]
        if isinstance(value, Mapping) and isinstance(target.get(last), dict):
            value = {**target[last], **value}
        target[last] = copy.deepcopy(value)
    return result


def flattened(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Dotted keys and their values. A plugin with no options is `true`."""
    result: dict[str, Any] = {}
    for name, value in table.items():
        if not isinstance(value, Mapping):
            result[prefix + name] = value
        elif value:
            result |= flattened(value, f"{prefix}{name}.")
        elif prefix:
            result[prefix + name] = True
    return result
