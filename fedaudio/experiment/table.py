"""A file's cells as the command line asks for them: overridden, picked, labelled and validated."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fedaudio.errors import UserError, suggest
from fedaudio.experiment.comparison import decisive, differences, show, varying_keys
from fedaudio.experiment.demo import miniature
from fedaudio.experiment.draft import Draft, Origin, nested
from fedaudio.experiment.files import DraftCell, PaperFigures, locate, read_cells
from fedaudio.experiment.schema import Experiment
from fedaudio.experiment.validation import validate


@dataclass(frozen=True)
class Paper:
    figures: PaperFigures
    rounds_to: Mapping[float, str]
    differences: Sequence[str]
    """The settings in which the cell departs from the one that the figures are for."""


@dataclass(frozen=True, eq=False)
class Cell:
    experiment: Experiment
    corpus: str
    """The dataset that the file names; in a demo, the one that generated audio stands in for."""
    label: str
    baseline: "Cell | None" = None
    paper: Paper | None = None


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    cells: Sequence[Cell]


def load_table(
    source: str | Path | Mapping[str, Any],
    overrides: Mapping[str, Any] | None = None,
    only: str | Sequence[str] = (),
    where: Mapping[str, Any] | None = None,
    demo: bool = False,
) -> Table:
    located = source if isinstance(source, Mapping) else locate(source)
    drafts = read_cells(located)
    name = (located.stem if isinstance(located, Path) else "experiment") + ("-demo" if demo else "")

    def overridden(draft: Draft) -> Experiment:
        return validate(draft.overlaid(nested((overrides or {}).items()), Origin("--set")))

    # In a demo, --only and --where refer to the full-size cells, and --set to the small ones.
    asked = [validate(cell.draft) if demo else overridden(cell.draft) for cell in drafts]
    corpora = [experiment.names["dataset"] for experiment in asked]
    experiments = asked
    if demo:
        firsts = [asked[corpora.index(corpus)] for corpus in corpora]
        experiments = list(map(overridden, map(miniature, [cell.draft for cell in drafts], asked, firsts)))

    by_corpus: dict[str, list[dict[str, Any]]] = {}
    for corpus, experiment in zip(corpora, experiments, strict=True):
        by_corpus.setdefault(corpus, []).append(decisive(experiment.settings()))
    varying = {corpus: varying_keys(settings) for corpus, settings in by_corpus.items()}
    cells = [
        Cell(experiment, corpus, _label(cell, experiment, varying[corpus]), paper=_paper(cell, experiment))
        for cell, experiment, corpus in zip(drafts, experiments, corpora, strict=True)
    ]
    wanted = {key: value if isinstance(value, list) else [value] for key, value in (where or {}).items()}
    picked = _pick(_with_baselines(cells, drafts), asked, [only] if isinstance(only, str) else only, wanted)
    return Table(name, drafts[0].title or name, picked)


def _label(cell: DraftCell, experiment: Experiment, varying: list[str]) -> str:
    own = decisive(experiment.settings())
    if cell.label:
        return re.sub(r"\{([\w.]+)\}", lambda key: show(own.get(key[1], "-")), cell.label)
    if cell.is_baseline:
        return "baseline"
    return ", ".join(f"{key}={show(own[key])}" for key in varying if key in own) or own["algorithm.name"]


def _paper(cell: DraftCell, experiment: Experiment) -> Paper | None:
    if not cell.paper:
        return None
    figures, published = cell.paper[0], validate(cell.paper[1])
    if published.names["dataset"] != experiment.names["dataset"]:
        return None
    return Paper(
        figures,
        dict(zip(published.general.targets, figures.rounds, strict=False)),
        differences(experiment.settings(), published.settings()),
    )


def _with_baselines(cells: list[Cell], drafts: list[DraftCell]) -> list[Cell]:
    baselines: dict[tuple[int, ...], Cell] = {}
    for cell, draft in zip(cells, drafts, strict=True):
        if draft.is_baseline and baselines.setdefault(draft.family, cell) is not cell:
            raise UserError("Two cells of one list have `baseline = true`. A list has one baseline at most.")
    return [
        cell if draft.is_baseline else replace(cell, baseline=baselines.get(draft.family))
        for cell, draft in zip(cells, drafts, strict=True)
    ]


def _pick(
    cells: list[Cell], asked: list[Experiment], only: Sequence[str], where: Mapping[str, Sequence[Any]]
) -> list[Cell]:
    corpora = {cell.corpus for cell in cells}
    for name in only:
        if name not in corpora:
            raise UserError(f"--only: no cell uses the dataset {name}. {suggest(name, corpora)}")
    settings = [decisive(experiment.settings()) for experiment in asked]
    for key, values in where.items():
        present = [each[key] for each in settings if key in each]
        if not present:
            raise UserError(f"--where: no cell has the key {key}. {suggest(key, set().union(*settings))}")
        for value in values:
            if value not in present:
                known = ", ".join(dict.fromkeys(map(show, present)))
                raise UserError(f"--where: no cell has {key}={value}. The cells have: {known}.")
    picked = [
        cell
        for cell, each in zip(cells, settings, strict=True)
        if (not only or cell.corpus in only) and all(each.get(key) in values for key, values in where.items())
    ]
    if not picked:
        raise UserError("No cell meets all of --only and --where.")
    wanted = {*picked, *(cell.baseline for cell in picked)}
    return [cell for cell in cells if cell in wanted]
