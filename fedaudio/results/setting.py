"""A row of a table, as its runs' records describe it. With these, a report needs no experiment file."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, ValidationError

from fedaudio.results.record import RunRecord
from fedaudio.results.statistics import Repeat

ROWS = "rows.json"
_METRICS = {"accuracy": "accuracy", "f1": "macro-F1"}


class Published(BaseModel, frozen=True):
    """The paper's figures, as it prints them, and how the row's setting departs from theirs."""

    best: str = ""
    drop: str = ""
    rounds_to: dict[float, str] = {}
    note: str = ""
    differences: list[str] = []
    folds: int = 0
    repeats: int = 0


class Setting(BaseModel, frozen=True):
    id: str
    """A digest of the settings, the plugins' code and the data. Runs are pooled only if it is equal."""
    label: str
    baseline: str | None = None
    """The id of the row that it is compared with."""
    table: str
    title: str
    position: int
    planned_at: float
    repeats: list[Repeat]
    corpus: str
    """The dataset's name; in a demo, the one that generated audio stands in for."""
    synthetic: bool
    metric: str | None
    """None, like the fingerprint, if the corpus could not be read."""
    fingerprint: str | None
    root: str | None = None
    partial: str | None = None
    notes: list[str] = []
    values: dict[str, Any]
    """The dotted keys that can change a result, less the folds and seeds."""
    levels: dict[str, str] = {}
    """Those of the keys that hold a level of noise, each with its name for an axis."""
    targets: list[float] = []
    paper: Published | None = None

    @property
    def metric_name(self) -> str:
        return _METRICS[self.metric] if self.metric else "score"


def enrol(record: RunRecord, repeat: Repeat, settings: Sequence[Setting]) -> None:
    """Says which rows the run belongs to, in place of what these tables said before."""
    record.folder.mkdir(parents=True, exist_ok=True)
    renewed = {(setting.table, setting.corpus) for setting in settings}
    others = [
        row for row in record.read(ROWS).get("rows", []) if (row["table"], row["corpus"]) not in renewed
    ]
    record.update(
        ROWS, repeat=repeat, rows=others + [setting.model_dump(mode="json") for setting in settings]
    )


class Enrolment(BaseModel):
    repeat: Repeat
    rows: list[Setting]


def enrolment(record: RunRecord) -> Enrolment:
    try:
        return Enrolment.model_validate(record.read(ROWS))
    except ValidationError as error:
        first = error.errors()[0]
        raise record.damaged(ROWS, f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from error
