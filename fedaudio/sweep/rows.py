"""Describes each of a table's cells for the records, so that a report needs their folders alone."""

import time
from collections.abc import Sequence

from fedaudio.components.corpus import Corpus
from fedaudio.experiment.comparison import decisive
from fedaudio.experiment.table import Cell, Table
from fedaudio.results.labelling import grouped
from fedaudio.results.outcome import Outcome
from fedaudio.results.setting import Published, Setting, enrol
from fedaudio.results.statistics import Repeat
from fedaudio.sweep.plan import PlannedCell
from fedaudio.sweep.runs import Run


def enrol_all(table: Table, planned: Sequence[PlannedCell], runs: Sequence[Run]) -> list[Outcome]:
    """Writes the rows into their runs' folders, begun or not, and gives an outcome for each cell."""
    by_cell = {own[0].cell: own for own in grouped(runs, lambda run: run.cell)}
    ids = {
        cell: by_cell[cell][0].setting if cell in by_cell else f"cell {cell.position}" for cell in table.cells
    }
    outcomes, now = {}, time.time()
    for each in planned:
        cell, own = each.cell, by_cell.get(each.cell, [])
        setting = describe(
            table,
            cell,
            each.corpus,
            id=ids[cell],
            baseline=cell.baseline and ids[cell.baseline],
            planned_at=now,
            repeats=list(map(_repeat, own)),
            fingerprint=own[0].fingerprint if own else None,
            root=own[0].config["dataset"].get("root") if own else None,
        )
        records = {_repeat(run): run.record for run in own}
        outcomes[cell] = Outcome(setting, records, next(iter(each.problems), None))
    for same in grouped(runs, lambda run: run.record):
        enrol(same[0].record, _repeat(same[0]), [outcomes[run.cell].setting for run in same])
    return list(outcomes.values())


def describe(table: Table, cell: Cell, corpus: Corpus | None, **rest: object) -> Setting:
    """`rest` has the fields that come from the cell's runs."""
    experiment = cell.experiment
    values = decisive(experiment.settings())
    levels = {
        f"noise.{name}.{option}": type(model).model_fields[option].title
        for name, model in experiment.noise.items()
        if (option := model.level_option())
    }
    described = {
        "label": cell.label,
        "table": table.name,
        "title": table.title,
        "position": cell.position,
        "corpus": cell.corpus,
        "synthetic": experiment.dataset.synthetic,
        "metric": corpus and corpus.metric,
        "partial": corpus and corpus.partial,
        "notes": corpus.notes if corpus else [],
        "values": {key: value for key, value in values.items() if key not in ("folds", "seeds")},
        "levels": {key: title or key for key, title in levels.items()},
        "targets": experiment.general.targets,
        "paper": _published(cell, corpus),
    }
    return Setting.model_validate(described | rest)


def _published(cell: Cell, corpus: Corpus | None) -> Published | None:
    if not (paper := cell.paper):
        return None
    folds = len(paper.general.folds or (corpus.folds if corpus else ()))
    return Published(
        **paper.figures.model_dump(exclude={"rounds"}),
        rounds_to=dict(paper.rounds_to),
        differences=list(paper.differences),
        folds=folds,
        repeats=folds * len(paper.general.seeds),
    )


def _repeat(run: Run) -> Repeat:
    return run.split.fold, run.split.seed
