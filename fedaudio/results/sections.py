"""The tables as text, in the paper's form. The terminal, the page, Markdown and LaTeX all show these."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from fedaudio.errors import Unavailable
from fedaudio.results.grid import INTERVAL, PAPER, Grid, Row
from fedaudio.results.labelling import grouped
from fedaudio.results.outcome import Outcome
from fedaudio.results.setting import Published
from fedaudio.results.statistics import Arrival, Spread

SCORES = {"final": "Final", "validated": "Validated", "last10": "Last 10", "best": "Best"}
MEASURES = (*SCORES, "drop", "gain", "rounds", "cost", "epsilon", "paper")
USUAL = (*SCORES, "drop", "rounds", "epsilon", "paper")
_NOTHING = "-"


@dataclass(frozen=True, eq=False)
class Section:
    """One corpus's rows."""

    outcomes: Sequence[Outcome]
    measures: Sequence[str] = USUAL
    names: Mapping[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        setting = self.outcomes[0].setting
        name, dataset = self.names.get(setting.corpus, setting.corpus), setting.values["dataset.name"]
        if dataset != setting.corpus:
            name = f"{dataset}, standing in for {name}"
        return f"{name} (SYNTHETIC audio)" if setting.synthetic else name

    @property
    def heading(self) -> str:
        setting = self.outcomes[0].setting
        return f"{self.name}: {setting.metric_name}, %" if setting.metric else self.name

    @property
    def targets(self) -> list[float]:
        """Any row's: so a method from another folder gets the table's."""
        return sorted({target for outcome in self.outcomes for target in outcome.setting.targets})

    def baseline(self, outcome: Outcome) -> Outcome | None:
        return next((other for other in self.outcomes if other.setting.id == outcome.setting.baseline), None)

    def change(self, outcome: Outcome, kind: str) -> Spread | None:
        """The drop from the baseline or, if that is the measure, the gain over it."""
        if not (baseline := self.baseline(outcome)):
            return None
        return outcome.less(baseline, kind) if self.sense == "gain" else baseline.less(outcome, kind)

    @property
    def sense(self) -> str:
        return "gain" if "gain" in self.measures else "drop"

    def grids(self) -> list[Grid]:
        parts = {"Scores": {outcome: self._scores(outcome) for outcome in self.outcomes}}
        if any(outcome.records for outcome in self.outcomes):
            if self.sense in self.measures:
                baselines = {each: baseline for each in self.outcomes if (baseline := self.baseline(each))}
                labels = {baseline.label for baseline in baselines.values()}
                caption = f"Against {min(labels) if len(labels) == 1 else 'the baselines'}"
                parts[caption] = {each: self._changes(each, baselines, len(labels) > 1) for each in baselines}
            if "rounds" in self.measures:
                parts["Rounds to a score"] = {each: self._rounds(each) for each in self.outcomes}
            if "cost" in self.measures:
                parts["Communication"] = {outcome: _costs(outcome) for outcome in self.outcomes}
        arrange = _crossed if self.outcomes[0].place else _listed
        return [
            grid for caption, rows in parts.items() if any(rows.values()) for grid in arrange(caption, rows)
        ]

    def notes(self) -> list[str]:
        """What a reader of the figures must know."""
        notes = []
        for outcome in self.outcomes:
            if outcome.setting.partial:
                notes.append(f"Partial corpus ({outcome.setting.partial}): not comparable with the paper.")
            notes += outcome.setting.notes
        if departures := dict.fromkeys(text for outcome in self.outcomes for text in outcome.departures):
            notes.append(f"† Not the paper's setting: {', '.join(departures)}.")
        notes += [f"* {each.paper.note}" for each in self.outcomes if each.paper and each.paper.note]
        remarks = {outcome: list(self.remarks(outcome)) for outcome in self.outcomes}
        for remark in dict.fromkeys(remark for own in remarks.values() for remark in own):
            labels = [outcome.label for outcome, own in remarks.items() if remark in own]
            notes.append(remark if len(labels) == len(remarks) else f"{'; '.join(labels)}: {remark}")
        return list(dict.fromkeys(notes))

    def problems(self) -> list[str]:
        """Why runs are missing. These may name local files, so they stay out of papers and of W&B."""
        problems = [f"Not run: {outcome.problem}" for outcome in self.outcomes if outcome.problem]
        for outcome in self.outcomes:
            # The other repeats tend to end the same way.
            if facts := next((facts for facts in outcome.facts.values() if facts.get("message")), None):
                problems.append(f"{outcome.label}, {facts['status']}: {facts['message']}")
        return list(dict.fromkeys(problems))

    def remarks(self, outcome: Outcome) -> Iterator[str]:
        """The notes that are about one row."""
        yield from outcome.notes
        own = outcome.setting
        first = next((each.setting.fingerprint for each in self.outcomes if each.setting.fingerprint), None)
        if own.fingerprint and own.fingerprint != first:
            yield f"Other audio, labels or folds than the first row's (fingerprint {own.fingerprint[:8]})."
        if any(key.startswith("noise.") and key.endswith(".test") and on for key, on in own.values.items()):
            yield "The test audio is noisy too."
        for noisy in {facts.get("validation_noisy") for facts in outcome.facts.values()} - {None}:
            yield f"The validation data is {'as noisy as the training data' if noisy else 'clean'}."

    def _scores(self, outcome: Outcome) -> Row:
        row = {"Runs": _runs(outcome)}
        for kind, heading in SCORES.items():
            if kind in self.measures:
                row[heading] = _figure(outcome.spread(kind), "" if kind == "validated" else _NOTHING)
        if "best" in self.measures:
            row[f"{PAPER}, best"] = self._paper(outcome).best
        if "epsilon" in self.measures and (spent := outcome.scores("epsilon")):
            row["ε"] = f"{max(spent.values()):.3g}"
        return row

    def _changes(self, outcome: Outcome, baselines: Mapping[Outcome, Outcome], several: bool) -> Row:
        row = {"Baseline": baselines[outcome].label if several else ""}
        pairs = {each: len(each.curves.keys() & baseline.curves) for each, baseline in baselines.items()}
        row["Pairs"] = str(pairs[outcome]) if any(n != each.planned for each, n in pairs.items()) else ""
        for kind in [kind for kind in ("final", "validated", "best") if kind in self.measures] or ["final"]:
            change = self.change(outcome, kind)
            row[f"{self.sense.title()} in {kind}"] = _figure(change, "" if kind == "validated" else _NOTHING)
            row[f"{INTERVAL}, {kind}"] = _interval(change)
        if "best" in self.measures and self.sense == "drop":
            row[f"{PAPER}, in best"] = self._paper(outcome).drop
        return row

    def _rounds(self, outcome: Outcome) -> Row:
        row, baseline = {}, self.baseline(outcome)
        for target in self.targets:
            reference, rounds = (
                baseline.arrival(target) if baseline else None,
                outcome.setting.values["federation.rounds"],
            )
            row[f"Rounds to {100 * target:g}"] = _arrival(outcome.arrival(target), reference, rounds)
            row[f"{PAPER}, to {100 * target:g}"] = self._paper(outcome).rounds_to.get(target, "")
        return row

    def _paper(self, outcome: Outcome) -> Published:
        return outcome.paper if outcome.paper and "paper" in self.measures else Published()


def sections(outcomes: Iterable[Outcome], measures: Sequence[str], names: Mapping[str, str]) -> list[Section]:
    groups = grouped(outcomes, lambda outcome: (outcome.setting.corpus, Section([outcome]).heading))
    return [Section(group, measures, names) for group in groups]


_LEGEND = {
    "Runs": "Mean (standard deviation) over the finished runs. Runs: finished/planned.",
    "Validated|.* in validated": "Validated: the test score at the best round on validation data.",
    "Last 10": "Last 10: the mean of the last ten evaluations.",
    "Best|.* in best": "Best: the best round, chosen on test data.",
    "ε": "ε: the largest that any run spent.",
    "Drop in": "Drop: the baseline's score less the row's, paired by fold and seed.",
    "Gain in": "Gain: the row's score less the baseline's, paired by fold and seed.",
    INTERVAL: "CI: Student's interval over the pairs; n.s. if it holds zero.",
    "Rounds to": "Rounds: until more than half of the runs have reached the score (× the baseline's); "
    "> if they never do; [k/n] if only k runs do.",
}


def legend(grids: Iterable[Grid]) -> str:
    shown = ["Runs", *(measure for grid in grids for measure in grid.measures)]
    return " ".join(text for start, text in _LEGEND.items() if any(re.match(start, each) for each in shown))


def _listed(caption: str, rows: Mapping[Outcome, Row]) -> Iterator[Grid]:
    yield Grid.of(caption, [{"Setting": _marked(each.label, each), **row} for each, row in rows.items()])


def _crossed(caption: str, rows: Mapping[Outcome, Row]) -> Iterator[Grid]:
    """A grid for each measure, with the rows of `_listed` as its cells."""
    headings = list(Grid.of(caption, list(rows.values())).columns)
    for heading, following in zip(headings, [*headings[1:], ""], strict=True):
        if heading.startswith(INTERVAL):
            continue
        shown = [heading, following] if following.startswith(INTERVAL) else [heading]
        lines: dict[str, Row] = {}
        for outcome, row in rows.items():
            assert outcome.place
            text = " ".join(filter(None, map(row.get, shown)))
            if text and heading not in ("Runs", "Pairs", "Baseline") and not heading.startswith(PAPER):
                unfinished = (
                    f" n={len(outcome.curves)}/{outcome.planned}"
                    if 0 < len(outcome.curves) < outcome.planned
                    else ""
                )
                text = _marked(text + unfinished, outcome)
            lines.setdefault(outcome.place[0], {"Setting": outcome.place[0]})[outcome.place[1]] = text
        yield Grid(f"{caption}: {heading}", Grid.of(caption, list(lines.values())).columns, shown)


def _marked(text: str, outcome: Outcome) -> str:
    marks = ("*" if outcome.paper and outcome.paper.note else "") + ("†" if outcome.departures else "")
    return f"{text} {marks}".rstrip()


def _runs(outcome: Outcome) -> str:
    if outcome.problem:
        return "missing" if isinstance(outcome.problem, Unavailable) else "error"
    statuses = outcome.statuses()
    lost = [f"{statuses[status]} {status}" for status in ("diverged", "failed") if statuses[status]]
    return ", ".join([f"{statuses['finished']}/{outcome.planned}", *lost])


def _costs(outcome: Outcome) -> Row:
    updates, size = outcome.spread("updates"), outcome.spread("bytes")
    return {
        "Client updates": f"{updates.mean:,.0f}" if updates else _NOTHING,
        "MB": f"{size.mean / 1e6:,.1f}" if size else _NOTHING,
    }


def _figure(value: Spread | None, otherwise: str) -> str:
    if value is None:
        return otherwise
    return f"{100 * value.mean:z.2f}" + ("" if value.deviation is None else f" ({100 * value.deviation:.2f})")


def _interval(value: Spread | None) -> str:
    if value is None:
        return ""
    if not (interval := value.interval()):
        return "[one pair]"
    low, high = interval
    return f"[{100 * low:z.2f}, {100 * high:z.2f}]" + (" n.s." if low <= 0 <= high else "")


def _arrival(own: Arrival | None, baseline: Arrival | None, rounds: int) -> str:
    if own is None:
        return _NOTHING
    text = f"> {rounds}" if math.isinf(own.round) else str(own.round)
    if baseline and math.isfinite(own.round + baseline.round):
        text += f" ({own.round / baseline.round:.2f}×)"
    return text + (f" [{own.reached}/{own.repeats}]" if 0 < own.reached < own.repeats else "")
