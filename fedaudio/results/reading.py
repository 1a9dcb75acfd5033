"""Results from their folders alone."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from fedaudio.errors import UserError
from fedaudio.experiment.draft import user_path
from fedaudio.results.labelling import altered, grouped, told_apart
from fedaudio.results.outcome import Outcome
from fedaudio.results.record import RunRecord
from fedaudio.results.setting import ROWS, enrolment
from fedaudio.results.sweep import Results
from fedaudio.storage import digest

# A run's own folder, a `runs` folder, a results folder, or the folder above several of those.
_PATTERNS = (ROWS, f"*/{ROWS}", f"runs/*/{ROWS}", f"*/runs/*/{ROWS}")


def read_results(folder: str | Path, *others: str | Path) -> Results:
    """The runs under these folders, finished or not, as one set of tables."""
    folders = [user_path(each).resolve() for each in (folder, *others)]
    records = dict.fromkeys(record for each in folders for record in _records(each))
    outcomes: list[Outcome] = []
    for siblings in grouped(records, lambda record: record.folder.parent):
        outcomes = _joined(outcomes, list(_current(list(_outcomes(siblings)))))
    labels = told_apart({each: each.label for each in outcomes}, lambda outcome: outcome.setting.corpus)
    title = "; ".join(dict.fromkeys(outcome.setting.title for outcome in outcomes))
    return Results(title, folders[0], [altered(outcome, label=label) for outcome, label in labels.items()])


def _records(folder: Path) -> list[RunRecord]:
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder.")
    if not (paths := sorted(path for pattern in _PATTERNS for path in folder.glob(pattern))):
        raise UserError(f"There are no runs in {folder}. Name a folder that `fedaudio run` wrote to.")
    return [RunRecord(path.parent) for path in paths]


def _outcomes(records: Sequence[RunRecord]) -> Iterator[Outcome]:
    """A row has the runs of every command that planned it, and the label that the last one gave it."""
    entries = [(record, enrolment(record)) for record in records]
    rows = [(row, record, entry.repeat) for record, entry in entries for row in entry.rows]
    for same in grouped(rows, lambda each: (each[0].id, each[0].corpus)):
        runs = {repeat: record for _, record, repeat in sorted(same, key=lambda each: each[2])}
        for in_table in grouped((row for row, _, _ in same), lambda row: row.table):
            last = max(row.planned_at for row in in_table)
            for row in {row.label: row for row in in_table if row.planned_at == last}.values():
                yield Outcome(row, runs)


def _current(outcomes: list[Outcome]) -> Iterator[Outcome]:
    """Of one folder's rows, in their tables' order, those that no later command has replaced."""
    newest_first = sorted(outcomes, key=lambda outcome: -outcome.setting.planned_at)
    kept: dict[tuple[str, str, str], Outcome] = {}
    for versions in grouped(newest_first, _likeness):
        older = {
            run for each in versions if each.setting.id != versions[0].setting.id for run in _begun(each)
        }
        note = (
            f"{len(older)} earlier {'run' if len(older) == 1 else 'runs'} with other code or data left out."
        )
        for outcome in versions:
            own = outcome.setting
            abandoned = not outcome.facts and any(
                (other.setting.corpus, other.label) == (own.corpus, own.label)
                and other.setting.planned_at > own.planned_at
                for other in outcomes
            )
            if own.id == versions[0].setting.id and not abandoned:
                kept.setdefault((own.id, own.corpus, own.label), replace(outcome, notes=[note] * bool(older)))
    order = {
        each: (each.setting.table, each.setting.position, each.setting.planned_at) for each in kept.values()
    }
    yield from sorted(order, key=order.__getitem__)


def _likeness(outcome: Outcome) -> str:
    return digest(sorted(outcome.setting.values.items()), outcome.setting.root, outcome.setting.corpus)


def _begun(outcome: Outcome) -> list[RunRecord]:
    return [outcome.records[repeat] for repeat in outcome.facts]


def _joined(earlier: list[Outcome], later: list[Outcome]) -> list[Outcome]:
    """Rows with the same settings, code and data are one row, in which a fold and seed counts once."""
    arriving = {(outcome.setting.id, outcome.setting.corpus): outcome for outcome in later}
    known = {(outcome.setting.id, outcome.setting.corpus) for outcome in earlier}
    joined = []
    for outcome in earlier:
        if twin := arriving.get((outcome.setting.id, outcome.setting.corpus)):
            first, second = outcome.having("finished"), twin.having("finished")
            notes = ["A run that is in several folders counts once."] if first.keys() & second else []
            records = {**twin.records, **outcome.records, **second, **first}
            outcome = replace(outcome, records=records, notes=[*outcome.notes, *twin.notes, *notes])
        joined.append(outcome)
    return joined + [each for each in later if (each.setting.id, each.setting.corpus) not in known]
