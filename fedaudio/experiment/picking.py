"""Each cell's baseline, and the cells that `--only` and `--where` ask for."""

from collections.abc import Mapping, Sequence
from typing import Any

from fedaudio.errors import UserError, suggest
from fedaudio.experiment.comparison import decisive, show
from fedaudio.experiment.files import DraftCell
from fedaudio.experiment.validation import plugin_name, validate


def corpus_of(cell: DraftCell) -> str:
    return plugin_name(cell.draft, "dataset")


def find_baselines(cells: Sequence[DraftCell], source: str) -> dict[DraftCell, DraftCell]:
    """For each cell that has one: its dataset's baseline in its own list, or else in a list around that."""
    marked: dict[tuple[str, tuple[int, ...]], DraftCell] = {}
    for cell in cells:
        if cell.is_baseline and marked.setdefault((corpus_of(cell), cell.position[:-1]), cell) is not cell:
            raise UserError(f"{source}: baseline: two {corpus_of(cell)} cells of one list are baselines.")
    return {
        cell: baseline
        for cell in cells
        for depth in range(len(cell.position))  # The innermost list comes last, and wins.
        if not cell.is_baseline and (baseline := marked.get((corpus_of(cell), cell.position[:depth])))
    }


def pick(cells: Sequence[DraftCell], only: Sequence[str], where: Mapping[str, Any]) -> list[DraftCell]:
    """By what the file says, so that `--set` and `--demo` can go on to change the same keys."""
    corpora = set(map(corpus_of, cells))
    for name in only:
        if name not in corpora:
            raise UserError(f"--only: no cell uses the dataset {name}. {suggest(name, corpora)}")
    picked = [cell for cell in cells if not only or corpus_of(cell) in only]
    settings = {cell: decisive(validate(cell.draft).settings()) for cell in picked if where}
    for key, wanted in where.items():
        values = wanted if isinstance(wanted, list) else [wanted]
        present = [each[key] for each in settings.values() if key in each]
        if not present:
            keys = set().union(*settings.values())
            raise UserError(f"--where: no cell has the key {key}. {suggest(key, keys)}")
        for value in values:
            if value not in present:
                known = ", ".join(dict.fromkeys(map(show, present)))
                raise UserError(f"--where: no cell has {key}={show(value)}. The cells have: {known}.")
        picked = [cell for cell in picked if settings[cell].get(key) in values]
    if not picked:
        raise UserError("--where: no cell meets all of the conditions.")
    return picked
