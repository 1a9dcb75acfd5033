"""What `fedaudio.run` and `fedaudio.read_results` return."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import pandas as pd
from rich.console import Console, ConsoleOptions, RenderableType

from fedaudio.errors import Unavailable, UserError, suggest
from fedaudio.experiment.draft import user_path
from fedaudio.results.choices import arranged, check_axes, compared_with, picked
from fedaudio.results.listing import list_rounds, list_runs, list_settings
from fedaudio.results.outcome import Outcome
from fedaudio.results.record import RunRecord
from fedaudio.results.sections import MEASURES, USUAL, Section, sections
from fedaudio.results.tables import render


@dataclass(frozen=True, repr=False)
class Results:
    """Print it for the tables."""

    title: str
    out: Path
    outcomes: Sequence[Outcome]
    page: Path | None = None
    """The report that the sweep ended with."""
    measures: Sequence[str] = USUAL
    names: Mapping[str, str] = field(default_factory=dict)

    @property
    def records(self) -> list[RunRecord]:
        """Of the runs that have begun."""
        return list(dict.fromkeys(each.records[repeat] for each in self.outcomes for repeat in each.facts))

    @property
    def runs(self) -> pd.DataFrame:
        """A row for each run, as in results.csv."""
        return list_runs(self.records)

    @property
    def curves(self) -> pd.DataFrame:
        """A row for each round of each run."""
        return list_rounds(self.outcomes)

    @property
    def table(self) -> pd.DataFrame:
        """A row for each setting, with its means, intervals and rounds, as in the report's tables.csv."""
        return list_settings(self.sections)

    @property
    def sections(self) -> list[Section]:
        """The tables as text, by corpus."""
        return sections(self.outcomes, self.measures, self.names)

    @property
    def ok(self) -> bool:
        """Whether every run finished, cells that lack a corpus or weights aside."""
        return all(
            isinstance(outcome.problem, Unavailable) or 0 < outcome.statuses()["finished"] == outcome.planned
            for outcome in self.outcomes
        )

    def view(
        self,
        *,
        only: str | Sequence[str] = (),
        where: Mapping[str, Any] | None = None,
        rows: str | Sequence[str] = (),
        columns: str | None = None,
        measures: str | Sequence[str] = (),
        baseline: str | None = None,
        names: Mapping[str, str] | None = None,
        title: str | None = None,
    ) -> Self:
        """The same results, shown as `fedaudio report` shows them with these options."""
        if not (chosen := _listed(measures)):
            usual = ["final", "validated", "drop"] if columns else self.measures
            chosen = ["gain" if baseline and measure == "drop" else measure for measure in usual]
        for measure in chosen:
            if measure not in MEASURES:
                raise UserError(f"--measures: there is no measure {measure}. {suggest(measure, MEASURES)}")
        check_axes(self.outcomes, _listed(rows), columns)
        outcomes = (
            compared_with(self.outcomes, baseline, _listed(only), where or {}) if baseline else self.outcomes
        )
        outcomes = arranged(picked(outcomes, _listed(only), where or {}), _listed(rows), columns, names or {})
        names = {**self.names, **(names or {})}
        return replace(self, title=title or self.title, outcomes=outcomes, measures=chosen, names=names)

    def report(self, out: str | Path | None = None, *, against: str = "rounds") -> Path:
        """Writes the page, the tables and the plots, by default to `report` in the results folder.

        Curves are drawn `against` "rounds", "updates" or "bytes". Returns the page.
        """
        from fedaudio.results.report.writing import write_report

        return write_report(self.title, self.sections, user_path(out or self.out / "report"), against)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[RenderableType]:
        return render(self.title, self.sections, options.max_width)

    def __repr__(self) -> str:
        console = Console(width=110, color_system=None, force_jupyter=False)
        with console.capture() as capture:
            console.print(self)
        return capture.get()


def _listed(given: str | Sequence[str]) -> list[str]:
    texts = [given] if isinstance(given, str) else given
    return [part.strip() for text in texts for part in text.split(",") if part.strip()]
