"""Results as DataFrames, and as CSV files."""

import csv
import io
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from fedaudio.experiment.comparison import decisive, varying_keys
from fedaudio.results.outcome import Outcome
from fedaudio.results.record import RunRecord
from fedaudio.results.sections import SCORES, Section
from fedaudio.storage import digest, write_text

_FIRST = ["dataset", "fold", "seed"]
_SCORES = ["metric", "final", "last10", "best"]
_OPTIONAL = ["validated", "updates", "bytes", "epsilon"]
_LAST = ["status", "synthetic", "partial", "label_error_rate", "run"]


def list_runs(records: Iterable[RunRecord]) -> pd.DataFrame:
    """Between the seed and the metric stand the settings that differ among the runs."""
    rows, settings = [], []
    for record in records:
        config = decisive(record.config())
        identity = config.pop("dataset.name"), config.pop("folds")[0], config.pop("seeds")[0]
        rows.append(
            record.facts() | record.summary() | dict(zip(_FIRST, identity, strict=True)) | {"run": record.id}
        )
        settings.append(config)
    optional = [name for name in _OPTIONAL if any(name in row for row in rows)]
    frame = pd.DataFrame(rows, columns=[*_FIRST, *_SCORES, *optional, *_LAST])
    return _with_settings(frame, len(_FIRST), settings)


def list_rounds(outcomes: Iterable[Outcome]) -> pd.DataFrame:
    """A row for each line of each run's metrics.jsonl."""
    frames = []
    for outcome in outcomes:
        for (fold, seed), facts in outcome.facts.items():
            record = outcome.records[fold, seed]
            if lines := record.rounds():
                run = {
                    "dataset": outcome.setting.corpus,
                    "setting": outcome.label,
                    "fold": fold,
                    "seed": seed,
                }
                run |= {"run": record.id, "status": facts["status"]}
                frames.append(pd.concat([pd.DataFrame(run, range(len(lines))), pd.DataFrame(lines)], axis=1))
    empty = pd.DataFrame(columns=["dataset", "setting", "fold", "seed", "run", "status", "round"])
    return pd.concat(frames, ignore_index=True) if frames else empty


def list_settings(sections: Sequence[Section]) -> pd.DataFrame:
    """The tables in numbers, a row for each of their rows."""
    rows = [dict(_figures(section, outcome)) for section in sections for outcome in section.outcomes]
    frame = pd.DataFrame(rows).dropna(axis="columns", how="all")
    settings = [outcome.setting.values for section in sections for outcome in section.outcomes]
    return _with_settings(
        frame, 2, [{k: v for k, v in each.items() if k != "dataset.name"} for each in settings]
    )


def _figures(section: Section, outcome: Outcome) -> Iterator[tuple[str, Any]]:
    setting, baseline, paper = outcome.setting, section.baseline(outcome), outcome.paper
    yield from {"dataset": setting.corpus, "setting": outcome.label, "metric": setting.metric}.items()
    yield "planned", outcome.planned
    yield from ((status, outcome.statuses()[status]) for status in ("finished", "diverged", "failed"))
    for kind in SCORES:
        value = outcome.spread(kind)
        yield from {kind: value and value.mean, f"{kind}_sd": value and value.deviation}.items()
    yield "baseline", baseline and baseline.label
    for kind in ("final", "validated", "best"):
        value, name = section.change(outcome, kind), f"{section.sense}_{kind}"
        if kind == "final":
            yield "pairs", value and value.repeats
        yield from {name: value and value.mean, f"{name}_sd": value and value.deviation}.items()
        yield from zip(
            (f"{name}_low", f"{name}_high"), (value and value.interval()) or (None, None), strict=True
        )
    for target in section.targets:
        own = outcome.arrival(target)
        yield f"rounds_to_{100 * target:g}", own.round if own and math.isfinite(own.round) else None
        yield f"reached_{100 * target:g}", own and own.reached
    for kind in ("updates", "bytes"):
        yield kind, (value := outcome.spread(kind)) and value.mean
    yield "epsilon", max(outcome.scores("epsilon").values(), default=None)
    yield from {
        "paper_best": (paper and paper.best) or None,
        "paper_drop": (paper and paper.drop) or None,
    }.items()
    yield "paper_note", (paper and paper.note) or None
    yield "differs_from_paper", ", ".join(outcome.departures) or None
    yield from {"synthetic": setting.synthetic, "partial": setting.partial}.items()
    yield "notes", " ".join([*setting.notes, *section.remarks(outcome)]) or None


def _with_settings(frame: pd.DataFrame, at: int, settings: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    for position, key in enumerate(varying_keys(settings), at):
        values = [each.get(key) for each in settings]
        # Left to pandas, a count of 1 beside a share or a gap would become 1.0, which means all clients.
        mixed = any(isinstance(value, int) for value in values) and len(set(map(type, values))) > 1
        frame.insert(position, key, pd.Series(values, dtype=object if mixed else None))
    return frame


def write_results(out: Path, current: Collection[RunRecord] = ()) -> None:
    """results.csv lists the runs under `out`, whichever command made them.

    Of runs that differ only in their code or data, it has the `current` one, or else the latest.
    """
    oldest_first = sorted(out.glob("runs/*/run.json"), key=lambda path: path.stat().st_mtime_ns)
    latest = {}
    for record in sorted((RunRecord(path.parent) for path in oldest_first), key=current.__contains__):
        config = record.config()
        latest[digest(sorted(decisive(config).items()), config["dataset"].get("root"))] = record
    write_text(out / "results.csv", as_csv(list_runs(sorted(latest.values(), key=lambda record: record.id))))


def as_csv(frame: pd.DataFrame) -> str:
    text = io.StringIO()
    cells = frame.astype(object).where(frame.notna(), "").to_numpy().tolist()
    csv.writer(text, lineterminator="\n").writerows(map(inert, row) for row in [list(frame), *cells])
    return text.getvalue()


def inert(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value
