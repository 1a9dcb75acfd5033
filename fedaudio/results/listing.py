"""A row for each run: the DataFrame, and results.csv."""

import csv
import io
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from fedaudio.experiment.comparison import decisive, varying_keys
from fedaudio.results.record import RunRecord
from fedaudio.storage import digest, write_text

_FIRST = ["dataset", "fold", "seed"]
_LAST = ["metric", "final", "last10", "best", "status", "synthetic", "partial", "label_error_rate", "run"]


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
    frame = pd.DataFrame(rows, columns=[*_FIRST, *_LAST])
    for position, key in enumerate(varying_keys(settings), len(_FIRST)):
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
    records = sorted(latest.values(), key=lambda record: record.id)
    frame, text = list_runs(records), io.StringIO()
    cells = frame.astype(object).where(frame.notna(), "").to_numpy().tolist()
    csv.writer(text, lineterminator="\n").writerows(map(_inert, row) for row in [list(frame), *cells])
    write_text(out / "results.csv", text.getvalue())


def _inert(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value
