"""The reader's choice of rows, columns, baseline and names."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from fedaudio.errors import UserError, suggest
from fedaudio.experiment.comparison import show, varying_keys
from fedaudio.experiment.draft import parse_assignment
from fedaudio.results.labelling import altered, grouped, spelt, telling_keys, told_apart
from fedaudio.results.outcome import Outcome

_ABSENT = "none"


def picked(outcomes: Sequence[Outcome], only: Sequence[str], where: Mapping[str, Any]) -> list[Outcome]:
    """The rows that are asked for, and their baselines."""
    asked = _asked(outcomes, only, where)
    baselines = {(outcome.setting.corpus, outcome.setting.baseline) for outcome in asked}
    return [each for each in outcomes if each in asked or (each.setting.corpus, each.setting.id) in baselines]


def _asked(outcomes: Sequence[Outcome], only: Sequence[str], where: Mapping[str, Any]) -> list[Outcome]:
    _check("--only", "dataset", only, {outcome.setting.corpus for outcome in outcomes})
    asked = [outcome for outcome in outcomes if not only or outcome.setting.corpus in only]
    _check("--where", "key", where, {"label", *_keys(asked)})
    for key, wanted in where.items():
        values = wanted if isinstance(wanted, list) else [wanted]
        for value in values:
            if not any(_has(outcome, key, value) for outcome in asked):
                known = ", ".join(dict.fromkeys(_value(outcome, key) for outcome in asked))
                raise UserError(f"--where: no row has {key}={show(value)}. The rows have: {known}.")
        asked = [outcome for outcome in asked if any(_has(outcome, key, value) for value in values)]
    return asked


def compared_with(
    outcomes: Sequence[Outcome], baseline: str, only: Sequence[str], where: Mapping[str, Any]
) -> list[Outcome]:
    """`baseline` is a label or KEY=VALUE. Of the rows that fit it, each row gets the one most like itself."""
    key, value = "label", baseline
    if "=" in baseline and not any(outcome.label == baseline for outcome in outcomes):
        key, value = parse_assignment(baseline, "--baseline")
    if not (fitting := [outcome for outcome in outcomes if _has(outcome, key, value)]):
        labels = {outcome.label for outcome in outcomes}
        raise UserError(f"--baseline: no row's label or KEY=VALUE is {baseline}. {suggest(baseline, labels)}")
    compared = [outcome for outcome in _asked(outcomes, only, where) if outcome not in fitting]
    return [_rebased(each, _nearest(each, fitting) if each in compared else None) for each in outcomes]


def _rebased(outcome: Outcome, baseline: str | None) -> Outcome:
    """The paper's drops and multiples are from its own baseline, so they go with it."""
    paper = outcome.setting.paper
    if paper and baseline != outcome.setting.baseline:
        rounds_to = {target: text.partition(" (")[0] for target, text in paper.rounds_to.items()}
        paper = paper.model_copy(update={"drop": "", "rounds_to": rounds_to})
    return altered(outcome, baseline=baseline, paper=paper)


def _nearest(outcome: Outcome, fitting: Sequence[Outcome]) -> str | None:
    distances = {
        other: len(varying_keys([outcome.setting.values, other.setting.values]))
        for other in fitting
        if (other.setting.corpus, other.setting.metric) == (outcome.setting.corpus, outcome.setting.metric)
    }
    nearest = {
        each.setting.id: each.label for each in distances if distances[each] == min(distances.values())
    }
    if len(nearest) > 1:
        raise UserError(
            f"--baseline: {outcome.label} could be compared with {' or with '.join(nearest.values())}. "
            "Name one by its label, or leave that row out with --where."
        )
    return next(iter(nearest), None)


def check_axes(outcomes: Sequence[Outcome], rows: Sequence[str], columns: str | None) -> None:
    _check("--rows", "key", rows, _keys(outcomes))
    _check("--columns", "key", [columns] if columns else [], _keys(outcomes))


def arranged(
    outcomes: Sequence[Outcome], rows: Sequence[str], columns: str | None, names: Mapping[str, str]
) -> list[Outcome]:
    """With their labels as they are to be shown and, if there are `columns`, their places."""
    seen = {text for each in outcomes for text in (each.setting.corpus, each.label, *each.setting.levels)}

    def name(text: str) -> str:
        seen.add(text)
        return names.get(text, text)

    def renamed(label: str) -> str:
        return name(label) if label in names else ", ".join(map(name, label.split(", ")))

    def column(outcome: Outcome) -> str:
        if not columns:
            return ""
        return "".join(spelt(outcome, [columns], name)) or name(f"{name(columns)}={_ABSENT}")

    result = []
    for section in grouped(outcomes, lambda outcome: outcome.setting.corpus):
        keys = rows or (telling_keys(grouped(section, column)) or ["algorithm.name"] if columns else [])
        labels = {
            each: name(", ".join(spelt(each, keys, name)) or _ABSENT) if keys else renamed(each.label)
            for each in section
        }
        for outcome, label in told_apart(labels, column).items():
            if columns:
                outcome, label = (
                    replace(outcome, place=(label, column(outcome))),
                    f"{label}, {column(outcome)}",
                )
            result.append(altered(outcome, label=label))
    _check("--name", "label, dataset, key or value", names, seen)
    return result


def _keys(outcomes: Iterable[Outcome]) -> set[str]:
    return {key for outcome in outcomes for key in outcome.setting.values}


def _value(outcome: Outcome, key: str) -> str:
    return outcome.label if key == "label" else show(outcome.setting.values.get(key, _ABSENT))


def _has(outcome: Outcome, key: str, value: Any) -> bool:
    return _value(outcome, key) == show(value)


def _check(option: str, kind: str, given: Iterable[str], known: set[str]) -> None:
    for name in given:
        if name not in known:
            raise UserError(f"{option}: the tables have no {kind} {name}. {suggest(name, known)}")
