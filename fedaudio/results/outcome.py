"""What became of one cell of a table."""

import functools
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from fedaudio.components.corpus import Corpus
from fedaudio.errors import UserError
from fedaudio.experiment.table import Cell, Paper
from fedaudio.results.record import RunRecord
from fedaudio.results.statistics import Curve, Repeat


@dataclass(frozen=True)
class Outcome:
    cell: Cell
    corpus: Corpus | None
    records: Mapping[Repeat, RunRecord]
    problem: UserError | None = None
    """Why the cell was not run."""

    @property
    def paper(self) -> Paper | None:
        """A partial corpus is not comparable, so it gets no figures."""
        return None if self.corpus and self.corpus.partial else self.cell.paper

    def statuses(self) -> Counter[str]:
        return Counter(summary["status"] for summary in self._summaries.values())

    def scores(self, kind: str) -> dict[Repeat, float]:
        """For the runs that finished. The kinds are final, last10 and best."""
        return {repeat: summary[kind] for repeat, summary in self._summaries.items() if kind in summary}

    @functools.cached_property
    def curves(self) -> list[Curve]:
        return [self.records[repeat].curve() for repeat in self.scores("final")]

    @functools.cached_property
    def _summaries(self) -> dict[Repeat, dict]:
        return {repeat: record.summary() for repeat, record in self.records.items()}
