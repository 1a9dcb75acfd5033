"""Turns a draft into an experiment, or into a message with the file, the key and the nearest valid name."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import ValidationError

from fedaudio import registry
from fedaudio.components.base import Options
from fedaudio.errors import UserError, suggest
from fedaudio.experiment.draft import Draft, Key, user_path
from fedaudio.experiment.schema import SETTINGS, Experiment, GeneralSettings

AnyOptions = TypeVar("AnyOptions", bound=Options)

_ONE_PLUGIN = ("dataset", "partitioner", "features", "model", "loss", "algorithm", "aggregator")
_MANY_PLUGINS = ("noise", "trackers")
_TABLES = (*_ONE_PLUGIN, *_MANY_PLUGINS, *SETTINGS)
_FILE_KEYS = ("extends", "title", "cells", "label", "baseline", "paper")
_HOMES = {key: table for table, settings in SETTINGS.items() for key in settings.model_fields}


def validate(draft: Draft) -> Experiment:
    loose = {name: value for name, value in draft.values.items() if name not in _TABLES}
    parts: dict[str, Any] = {"general": parse(GeneralSettings, loose, (), draft, (*_TABLES, *_FILE_KEYS))}
    names = {}
    for kind in _ONE_PLUGIN:
        names[kind] = plugin_name(draft, kind)
        cls = _plugin(kind, names[kind], (kind, "name"), draft)
        options = {name: value for name, value in _table(draft, (kind,)).items() if name != "name"}
        parts[kind] = parse(cls, options, (kind,), draft, ["name"])
    for kind in _MANY_PLUGINS:
        parts[kind] = {}
        for name, value in _table(draft, (kind,)).items():
            cls = _plugin(kind, name, (kind, name), draft)
            if value is not False:
                options = {} if value is True else _table(draft, (kind, name))
                parts[kind][name] = parse(cls, options, (kind, name), draft)
    for name, settings in SETTINGS.items():
        options = {**parts["algorithm"].defaults.get(name, {}), **_table(draft, (name,))}
        parts[name] = parse(settings, options, (name,), draft)
    return Experiment(**parts, names=names)


def plugin_name(draft: Draft, kind: str) -> str:
    return str(_table(draft, (kind,)).get("name"))


def lacks_option(draft: Draft, dotted: str) -> bool:
    """Whether the key lies in a plugin's table, and the draft's plugin of that kind has no such option."""
    kind, *rest = dotted.split(".")
    if kind not in _ONE_PLUGIN or not rest or rest == ["name"]:
        return False
    return rest[0] not in _plugin(kind, plugin_name(draft, kind), (kind, "name"), draft).model_fields


def parse(
    cls: type[AnyOptions], table: Mapping[str, Any], at: Key, draft: Draft, neighbours: Iterable[str] = ()
) -> AnyOptions:
    """Validate one table. `neighbours` are other keys that may stand in it, for suggestions."""
    values = dict(table)
    for name, value in table.items():
        if name not in cls.model_fields:
            raise _fault(draft, (*at, name), _unknown(name, at, [*cls.model_fields, *neighbours]))
        if _holds_paths(cls.model_fields[name].annotation):
            values[name] = _anchored(value, draft.origin((*at, name)).folder)
    try:
        # Strict, so that `true` is no number; as JSON, so that text may be a path and a list a tuple.
        return cls.model_validate_json(json.dumps(values, default=_plain), strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        key = (*at, *map(str, first["loc"][:1]))
        problem = first["msg"].removeprefix("Value error, ").removeprefix("Input ").removesuffix(".")
        problem = problem.replace("a valid array", "a list in square brackets")
        if first["type"] == "missing":
            raise _fault(draft, key, "this key is required.") from None
        given = f" (got {json.dumps(first['input'], default=str)})" if first["loc"] else ""
        raise _fault(draft, key, f"{problem}{given}.") from None


def _unknown(name: str, at: Key, valid: Iterable[str]) -> str:
    """A real key in the wrong place is as common as a misspelt one."""
    if name in _HOMES:
        return f"no such key. Did you mean {_HOMES[name]}.{name}?"
    if at and name in (*GeneralSettings.model_fields, *_FILE_KEYS):
        return f"no such key. {name} belongs to no table, so write it above the [table] headings."
    if name in _FILE_KEYS:
        return "this key can only be written in a file."
    return f"no such key. {suggest(name, valid)}"


def _holds_paths(annotation: Any) -> bool:
    return annotation is Path or any(map(_holds_paths, get_args(annotation)))


def _anchored(value: Any, folder: Path) -> Any:
    if isinstance(value, list | tuple):
        return [_anchored(each, folder) for each in value]
    return (folder / user_path(value)).resolve() if isinstance(value, str | Path) else value


def _plain(value: Any) -> Any:
    """numpy's numbers and arrays, from a script's loop, as Python's; paths and dates as text."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _table(draft: Draft, key: Key) -> dict[str, Any]:
    value: Any = draft.values
    for name in key:
        value = value.get(name, {})
    if not isinstance(value, dict):
        dotted = ".".join(key)
        example = f'{dotted}.name = "{value}"' if dotted in _ONE_PLUGIN else f"[{dotted}]"
        other = ", or true or false" if len(key) > 1 else ""
        raise _fault(draft, key, f"should be a table, as in {example}{other}.")
    return dict(value)


def _plugin(kind: str, name: str, key: Key, draft: Draft) -> Any:
    classes = registry.available(kind)
    if name not in classes:
        hint = f"Each has its own table, [{kind}.NAME]. " if key == (kind, "name") and name == "name" else ""
        raise _fault(draft, key, f"there is no {kind} plugin named {name}. {hint}{suggest(name, classes)}")
    return classes[name]


def _fault(draft: Draft, key: Key, problem: str) -> UserError:
    return UserError(f"{draft.origin(key).name}: {'.'.join(key)}: {problem}")
