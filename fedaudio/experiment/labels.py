"""The names of a table's rows."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from fedaudio.errors import UserError, suggest
from fedaudio.experiment.comparison import show, varying_keys
from fedaudio.experiment.files import DEFAULTS, DraftCell

_PLACEHOLDER = re.compile(r"\{([\w.]+)\}")


def check_placeholders(cells: Iterable[DraftCell], keys: set[str], source: str) -> None:
    for cell in cells:
        for key in _PLACEHOLDER.findall(cell.label or ""):
            if key not in keys:
                raise UserError(f"{source}: label: no cell has the key {key}. {suggest(key, keys)}")


def label_rows(settings: Mapping[DraftCell, Mapping[str, Any]], shown: Iterable[str]) -> dict[DraftCell, str]:
    """For one corpus's cells. Those without a label list their own keys that vary, and the `shown` ones."""
    varying, plain = varying_keys(list(settings.values())), {}
    for cell, own in settings.items():
        written = [
            key for key in varying if cell.draft.origins.get(tuple(key.split(".")), DEFAULTS) != DEFAULTS
        ]
        plain[cell] = _label(cell, own, dict.fromkeys([*written, *shown]))
    labels = {}
    for cell, label in plain.items():
        namesakes = [other for other in plain if plain[other] == label]
        extra = _assignments(settings[cell], varying_keys([settings[other] for other in namesakes]))
        if not extra and len({_files(other) for other in namesakes}) > 1:  # Two versions of one plugin.
            extra = _files(cell)
        labels[cell] = f"{label}, {extra}" if extra else label
    return labels


def _label(cell: DraftCell, own: Mapping[str, Any], keys: Iterable[str]) -> str:
    if cell.label:
        return _PLACEHOLDER.sub(lambda key: show(own.get(key[1], "-")), cell.label)
    return "baseline" if cell.is_baseline else _assignments(own, keys) or own["algorithm.name"]


def _files(cell: DraftCell) -> str:
    return ", ".join(map(str, cell.draft.values.get("plugins", ())))


def _assignments(own: Mapping[str, Any], keys: Iterable[str]) -> str:
    return ", ".join(f"{key}={show(own[key])}" for key in keys if key in own)
