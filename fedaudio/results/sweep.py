"""What `fedaudio.run` returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from rich.console import Console, RenderableType

from fedaudio.errors import Unavailable
from fedaudio.results.listing import list_runs
from fedaudio.results.outcome import Outcome
from fedaudio.results.record import RunRecord
from fedaudio.results.tables import render


@dataclass(frozen=True, repr=False)
class Results:
    """Print it for the tables."""

    title: str
    out: Path
    outcomes: Sequence[Outcome]

    @property
    def records(self) -> list[RunRecord]:
        return list(dict.fromkeys(record for outcome in self.outcomes for record in outcome.records.values()))

    @property
    def runs(self) -> pd.DataFrame:
        """A row for each run, as in results.csv."""
        return list_runs(self.records)

    @property
    def ok(self) -> bool:
        """Whether every run finished, cells that lack a corpus or weights aside."""
        return all(
            isinstance(outcome.problem, Unavailable) or set(outcome.statuses()) == {"finished"}
            for outcome in self.outcomes
        )

    def __rich__(self) -> RenderableType:
        return render(self.title, self.outcomes)

    def __repr__(self) -> str:
        console = Console(width=110, color_system=None, force_jupyter=False)
        with console.capture() as capture:
            console.print(self)
        return capture.get()
