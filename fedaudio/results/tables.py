"""The terminal tables, in the paper's form. There are three, so that each fits a narrow terminal."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from rich import box
from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.table import Table
from rich.text import Text

from fedaudio.errors import Unavailable
from fedaudio.results.outcome import Outcome
from fedaudio.results.statistics import Arrival, Spread, arrival, drop, spread

_METRICS = {"accuracy": "accuracy", "f1": "macro-F1"}
_NOTHING = "-"
_PROSE = ("Setting", "Runs")
_WORD = len("diverged")

Row = dict[str, str]
"""Text by column heading. A column with no text in any row is left out."""


def render(title: str, outcomes: Sequence[Outcome]) -> RenderableType:
    parts: list[RenderableType] = [Text(f"\n{title}", "bold")]
    by_cell = {outcome.cell: outcome for outcome in outcomes}
    for heading, group in itertools.groupby(outcomes, _heading):
        section = list(group)
        pairs = [(o, by_cell[o.cell.baseline] if o.cell.baseline else None) for o in section]
        parts.append(Text(f"\n{heading}", "bold cyan"))
        parts += table(_scores(outcome) for outcome in section)
        if any(outcome.records for outcome in section):
            parts += table(_drops(outcome, baseline) for outcome, baseline in pairs if baseline)
            parts += table(_rounds(*pair) for pair in pairs if pair[0].cell.experiment.general.targets)
        if notes := "\n".join(_notes(section)):
            parts.append(Text(f"\n{notes}", "yellow"))
    return Group(*parts, Text("\n" + " ".join(_legend(outcomes)), "dim"))


def table(rows: Iterable[Row]) -> list[RenderableType]:
    """A table, or none if there are no rows. Users' text stays text, and no figure is cut short."""
    rows = list(rows)
    return [Text(), _Fitted(rows)] if rows else []


@dataclass(frozen=True)
class _Fitted:
    rows: Sequence[Row]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Table]:
        headings = dict.fromkeys(heading for row in self.rows for heading in row)
        columns = {h: texts for h in headings if any(texts := [row.get(h, "") for row in self.rows])}
        # Words fold before figures do. But rich crops what may not fold, so if room is short, all may.
        widths = [_WORD if h in _PROSE else max(map(len, [h, *texts])) for h, texts in columns.items()]
        roomy = sum(widths) + 2 * len(widths) <= options.max_width
        result = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
        for position, heading in enumerate(columns):
            whole = roomy and heading not in _PROSE
            result.add_column(
                Text(heading), justify="right" if position else "left", overflow="fold", no_wrap=whole
            )
        for line in zip(*columns.values(), strict=True):
            result.add_row(*map(Text, line))
        yield result


def _heading(outcome: Outcome) -> str:
    experiment = outcome.cell.experiment
    name = experiment.names["dataset"]
    if name != outcome.cell.corpus:
        name += f", standing in for {outcome.cell.corpus}"
    if experiment.dataset.synthetic:
        name += " (SYNTHETIC audio)"
    return f"{name}: {_METRICS[outcome.corpus.metric]}, %" if outcome.corpus else name


def _scores(outcome: Outcome) -> Row:
    statuses = outcome.statuses()
    runs = ", ".join(str(n) if status == "finished" else f"{n} {status}" for status, n in statuses.items())
    if outcome.problem:
        runs = "missing" if isinstance(outcome.problem, Unavailable) else "error"
    kinds = {"Final": "final", "Last 10": "last10", "Best": "best"}
    return {
        "Setting": _label(outcome),
        "Runs": runs,
        **{heading: _percent(spread(outcome.scores(kind).values())) for heading, kind in kinds.items()},
        "Paper, best": outcome.paper.figures.best if outcome.paper else "",
    }


def _drops(outcome: Outcome, baseline: Outcome) -> Row:
    return {
        "Setting": _label(outcome),
        **{f"Drop in {k}": _percent(drop(baseline.scores(k), outcome.scores(k))) for k in ("final", "best")},
        "Paper, in best": outcome.paper.figures.drop if outcome.paper else "",
    }


def _rounds(outcome: Outcome, baseline: Outcome | None) -> Row:
    experiment, row = outcome.cell.experiment, {"Setting": _label(outcome)}
    for target in experiment.general.targets:
        own, reference = arrival(outcome.curves, target), arrival(baseline.curves if baseline else [], target)
        row[f"Rounds to {100 * target:g}"] = _arrival(own, reference, experiment.federation.rounds)
        row[f"Paper, to {100 * target:g}"] = outcome.paper.rounds_to.get(target, "") if outcome.paper else ""
    return row


def _label(outcome: Outcome) -> str:
    paper = outcome.paper
    marks = ("*" if paper.figures.note else "") + ("†" if paper.differences else "") if paper else ""
    return f"{outcome.cell.label} {marks}".rstrip()


def _percent(value: Spread | None) -> str:
    if value is None:
        return _NOTHING
    return f"{100 * value.mean:z.2f}" + ("" if value.deviation is None else f" ({100 * value.deviation:.2f})")


def _arrival(own: Arrival | None, baseline: Arrival | None, rounds: int) -> str:
    if own is None:
        return _NOTHING
    text = f"> {rounds}" if math.isinf(own.round) else str(own.round)
    if baseline and math.isfinite(own.round + baseline.round):
        text += f" ({own.round / baseline.round:.2f}×)"
    return text + (f" [{own.reached}/{own.repeats}]" if 0 < own.reached < own.repeats else "")


def _notes(section: Sequence[Outcome]) -> Iterable[str]:
    notes, papers = [], [outcome.paper for outcome in section if outcome.paper]
    for outcome in section:
        if outcome.problem:
            notes.append(f"Not run: {outcome.problem}")
        for record in outcome.records.values():
            if message := record.facts().get("message"):
                notes.append(f"{outcome.cell.label}, {record.facts()['status']}: {message}")
                break  # The other repeats tend to end the same way.
        if outcome.corpus and outcome.corpus.partial:
            notes.append(f"Partial corpus ({outcome.corpus.partial}): not comparable with the paper.")
    if differences := dict.fromkeys(difference for paper in papers for difference in paper.differences):
        notes.append(f"† Not the paper's setting: {', '.join(differences)}.")
    notes += [f"* {paper.figures.note}" for paper in papers if paper.figures.note]
    return dict.fromkeys(notes)


def _legend(outcomes: Sequence[Outcome]) -> Iterator[str]:
    yield "Mean (standard deviation) over the finished runs."
    yield "Last 10: the mean of the last ten evaluations. Best: the best round, chosen on test data."
    if any(outcome.cell.baseline for outcome in outcomes):
        yield "Drop: from the baseline, paired by fold and seed."
    if any(outcome.cell.experiment.general.targets for outcome in outcomes):
        yield "Rounds: until more than half of the runs have reached the score (× the baseline's);"
        yield "> if they never do; [k/n] if only k runs do."
