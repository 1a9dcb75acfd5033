"""Turns a draft into an experiment, or into a message with the file, the key and the nearest valid name."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import ValidationError

from fedaudio import registry
from fedaudio.components.base import Options
from fedaudio.errors import UserError, suggest
from fedaudio.experiment.draft import Draft, Key
from fedaudio.experiment.schema import ClientSettings, Experiment, FederationSettings, GeneralSettings

AnyOptions = TypeVar("AnyOptions", bound=Options)

_ONE_PLUGIN = ("dataset", "partitioner", "features", "model", "algorithm", "aggregator")
_MANY_PLUGINS = ("noise", "trackers")
_SETTINGS: dict[str, type[Options]] = {"client": ClientSettings, "federation": FederationSettings}
_TABLES = (*_ONE_PLUGIN, *_MANY_PLUGINS, *_SETTINGS)
_FILE_KEYS = ("extends", "title", "cells", "label", "baseline", "paper")


def validate(draft: Draft) -> Experiment:
    loose = {name: value for name, value in draft.values.items() if name not in _TABLES}
    parts: dict[str, Any] = {"general": parse(GeneralSettings, loose, (), draft, (*_TABLES, *_FILE_KEYS))}
    names = {}
    for kind in _ONE_PLUGIN:
        options = _table(draft, (kind,))
        names[kind] = options.pop("name", None)
        cls = _plugin(kind, names[kind], (kind, "name"), draft)
        parts[kind] = parse(cls, options, (kind,), draft, ["name"])
    for kind in _MANY_PLUGINS:
        parts[kind] = {}
        for name, value in _table(draft, (kind,)).items():
            cls = _plugin(kind, name, (kind, name), draft)
            if value is not False:
                options = {} if value is True else _table(draft, (kind, name))
                parts[kind][name] = parse(cls, options, (kind, name), draft)
    for name, settings in _SETTINGS.items():
        options = {**parts["algorithm"].defaults.get(name, {}), **_table(draft, (name,))}
        parts[name] = parse(settings, options, (name,), draft)
    return Experiment(**parts, names=names)


def parse(
    cls: type[AnyOptions], table: Mapping[str, Any], at: Key, draft: Draft, neighbours: Iterable[str] = ()
) -> AnyOptions:
    """Validate one table. `neighbours` are other keys that may stand in it, for suggestions."""
    values = dict(table)
    for name, value in table.items():
        if name not in cls.model_fields:
            raise _fault(
                draft, (*at, name), f"no such key. {suggest(name, [*cls.model_fields, *neighbours])}"
            )
        annotation = cls.model_fields[name].annotation
        if Path in (annotation, *get_args(annotation)) and isinstance(value, str | Path):
            values[name] = (draft.origin((*at, name)).folder / Path(value).expanduser()).resolve()
    try:
        # Strict, so that `true` is no number; as JSON, so that text may be a path and a list a tuple.
        return cls.model_validate_json(json.dumps(values, default=_plain), strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        key = (*at, *map(str, first["loc"][:1]))
        problem = first["msg"].removeprefix("Value error, ").removeprefix("Input ")
        if first["type"] == "missing":
            raise _fault(draft, key, "this key is required.") from None
        given = f" (got {json.dumps(first['input'], default=str)})" if first["loc"] else ""
        raise _fault(draft, key, f"{problem}{given}.") from None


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
        raise _fault(draft, key, f"should be a table, as in {example}.")
    return dict(value)


def _plugin(kind: str, name: Any, key: Key, draft: Draft) -> Any:
    classes = registry.available(kind)
    if not isinstance(name, str) or name not in classes:
        hint = f"Each has its own table, [{kind}.NAME]. " if key == (kind, "name") and name == "name" else ""
        raise _fault(
            draft, key, f"there is no {kind} plugin named {name}. {hint}{suggest(str(name), classes)}"
        )
    return classes[name]


def _fault(draft: Draft, key: Key, problem: str) -> UserError:
    return UserError(f"{draft.origin(key).name}: {'.'.join(key)}: {problem}")
