"""Turns a draft into an experiment, or into a message with the file, the key and the nearest valid name."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

from pydantic import ValidationError

from fedaudio import registry
from fedaudio.components.base import Options
from fedaudio.errors import UserError, suggest
from fedaudio.experiment.draft import Draft, Key, user_path
from fedaudio.experiment.imported import Imported, imported_model
from fedaudio.experiment.schema import SETTINGS, Experiment, GeneralSettings

_ONE_PLUGIN = ("dataset", "partitioner", "features", "model", "loss", "algorithm", "aggregator")
_MANY_PLUGINS = ("noise", "trackers")
_TABLES = (*_ONE_PLUGIN, *_MANY_PLUGINS, *SETTINGS)
_FILE_KEYS = ("extends", "title", "cells", "label", "baseline", "paper")
_HOMES = {key: table for table, settings in SETTINGS.items() for key in settings.model_fields}


def validate(draft: Draft) -> Experiment:
    general = _general(draft)
    names = {kind: plugin_name(draft, kind) for kind in _ONE_PLUGIN}
    parts: dict[str, Any] = {}
    for kind in _ONE_PLUGIN:
        cls, found = _chosen(draft, kind)
        options = {name: value for name, value in _table(draft, (kind,)).items() if name != "name"}
        parts[kind] = parse(cls, options | found, (kind,), draft, ["name"])
    for kind in _MANY_PLUGINS:
        parts[kind] = _plugin_tables(kind, (kind,), draft)
    for name, settings in SETTINGS.items():
        options = {**parts["algorithm"].defaults.get(name, {}), **_table(draft, (name,))}
        parts[name] = parse(settings, options, (name,), draft)
    general = _normalised(general, parts["model"].normalisations, names["model"], draft)
    return Experiment(general=general, **parts, names=names)


def plugin_name(draft: Draft, kind: str) -> str:
    return str(_table(draft, (kind,)).get("name"))


def lacks_option(draft: Draft, dotted: str) -> bool:
    """Whether the key lies in a plugin's table, and the draft's plugin of that kind has no such option."""
    kind, *rest = dotted.split(".")
    if kind not in _ONE_PLUGIN or not rest or rest == ["name"]:
        return False
    names = _option_names(_chosen(draft, kind)[0])
    return names is not None and rest[0] not in names


def parse[AnyOptions: Options](
    cls: type[AnyOptions], table: Mapping[str, Any], at: Key, draft: Draft, neighbours: Iterable[str] = ()
) -> AnyOptions:
    """Validate one table. `neighbours` are other keys that may stand in it, for suggestions."""
    values, plugins, names = dict(table), {}, _option_names(cls)
    for name, value in table.items():
        if names is not None and name not in names:
            raise _fault(draft, (*at, name), _unknown(name, at, [*names, *neighbours]))
        annotation = cls.model_fields[name].annotation if name in cls.model_fields else None
        if kind := nested_kind(annotation):
            plugins[name] = _plugin_tables(kind, (*at, name), draft)
        elif _holds_paths(annotation):
            values[name] = _anchored(value, draft.origin((*at, name)).folder)
    try:
        if plugins:  # They cannot go through JSON.
            return cls.model_validate(values | plugins)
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


def _general(draft: Draft) -> GeneralSettings:
    loose = {name: value for name, value in draft.values.items() if name not in _TABLES}
    return parse(GeneralSettings, loose, (), draft, (*_TABLES, *_FILE_KEYS))


def _normalised(general: GeneralSettings, valid: Sequence[str], model: str, draft: Draft) -> GeneralSettings:
    if "normalise" not in general.model_fields_set:
        return general.model_copy(update={"normalise": valid[0]})
    if general.normalise not in valid:
        problem = f'the model {model} cannot learn from features normalised by "{general.normalise}".'
        raise _fault(draft, ("normalise",), f"{problem} Choose from: {', '.join(valid)}.")
    return general


def _chosen(draft: Draft, kind: str) -> tuple[Any, dict[str, Any]]:
    """The class that the table names, and any options that follow from finding it."""
    name, key = plugin_name(draft, kind), (kind, "name")
    if kind != "model" or ":" not in name:
        return _plugin(kind, name, key, draft), {}
    # A name from --set is looked for in the working folder, and then beside the files.
    folders = [origin.folder.resolve() for origin in (draft.origin(key), *reversed(draft.origins.values()))]
    if isinstance(given := _table(draft, (kind,)).get("import_from"), str | Path):
        folders = [_anchored(given, draft.origin((kind, "import_from")).folder)]
    try:
        cls, folder = imported_model(name, list(dict.fromkeys(folders)))
    except UserError as error:
        raise _fault(draft, key, str(error)) from error
    return cls, {"import_from": folder} if folder and given is None else {}


def _plugin_tables(kind: str, at: Key, draft: Draft) -> dict[str, Any]:
    """Any number of plugins of one kind, each under its name, in the file's order."""
    plugins = {}
    for name, value in _table(draft, at).items():
        cls = _plugin(kind, name, (*at, name), draft)
        if value is not False:
            plugins[name] = parse(
                cls, {} if value is True else _table(draft, (*at, name)), (*at, name), draft
            )
    return plugins


def _plugin(kind: str, name: str, key: Key, draft: Draft) -> Any:
    files = _general(draft).plugins
    try:
        offer = registry.offered(files)
    except UserError as error:
        raise _fault(draft, ("plugins",), str(error)) from error
    if name not in (classes := offer.named(kind)):
        hint = f"Each has its own table, [{'.'.join(key[:-1])}.NAME]. " if key[-1] == name == "name" else ""
        problem = f"there is no {kind} plugin named {name}. {hint}{suggest(name, classes)}"
        raise _fault(draft, key, "\n".join([problem, *offer.faults]))
    return classes[name]


def _option_names(cls: type[Options]) -> list[str] | None:
    """None if any name will do."""
    keywords = cls.keywords() if issubclass(cls, Imported) else []
    return None if keywords is None else [*cls.model_fields, *keywords]


def nested_kind(annotation: Any) -> str | None:
    """The kind of plugin that an option holds, if it is a `dict[str, Kind]`."""
    if get_origin(annotation) is not dict:
        return None
    held = get_args(annotation)[1]
    held = get_args(held)[0] if get_origin(held) is Annotated else held
    return next((kind for kind, known in registry.KINDS.items() if held is known.base), None)


def _fault(draft: Draft, key: Key, problem: str) -> UserError:
    return UserError(f"{draft.origin(key).name}: {'.'.join(key)}: {problem}")
