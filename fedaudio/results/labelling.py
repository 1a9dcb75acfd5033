"""Labels that tell rows apart, when rows from several commands or folders meet in one table."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from fedaudio.experiment.comparison import show, varying_keys
from fedaudio.results.outcome import Outcome


def grouped[Item](items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def altered(outcome: Outcome, **changes: Any) -> Outcome:
    return replace(outcome, setting=outcome.setting.model_copy(update=changes))


def telling_keys(groups: Sequence[Sequence[Outcome]], besides: str = "") -> list[str]:
    """Few keys that tell the rows of each group apart, plugins' names first."""
    rows = [(number, outcome.setting.values) for number, group in enumerate(groups) for outcome in group]

    def distinct(keys: list[str]) -> int:
        return len({repr([number, *map(values.get, keys)]) for number, values in rows})

    keys: list[str] = []
    for key in sorted(
        varying_keys([values for _, values in rows]), key=lambda key: not key.endswith(".name")
    ):
        if key != besides and distinct([*keys, key]) > distinct(keys):
            keys.append(key)
    return keys


def spelt(outcome: Outcome, keys: Iterable[str], name: Callable[[str], str] = str) -> list[str]:
    """KEY=VALUE for those of the keys that it has; a plugin by its name alone."""
    values = {key: name(show(outcome.setting.values[key])) for key in keys if key in outcome.setting.values}
    return [text if key.endswith(".name") else name(f"{name(key)}={text}") for key, text in values.items()]


def told_apart(labels: Mapping[Outcome, str], within: Callable[[Outcome], Hashable]) -> dict[Outcome, str]:
    """Namesakes gain the keys in which they differ; failing that, their folder; failing that, their id."""
    additions: list[Callable[[Outcome, list[Outcome]], list[str]]] = [
        lambda outcome, namesakes: spelt(outcome, telling_keys([namesakes])),
        lambda outcome, namesakes: (
            [f"in {_folder(outcome)}"] if len(set(map(_folder, namesakes))) > 1 else []
        ),
        lambda outcome, _: [f"version {outcome.setting.id[:6]}"],
    ]
    told = dict(labels)
    for addition in additions:
        for namesakes in grouped(told, lambda outcome: (within(outcome), told[outcome])):
            if len(namesakes) > 1:
                told.update({each: ", ".join([told[each], *addition(each, namesakes)]) for each in namesakes})
    return told


def _folder(outcome: Outcome) -> str:
    return next((record.folder.parent.parent.name for record in outcome.records.values()), "")
