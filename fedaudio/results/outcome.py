"""What became of one row of a table."""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fedaudio.errors import UserError
from fedaudio.results.record import RunRecord
from fedaudio.results.setting import Published, Setting
from fedaudio.results.statistics import Arrival, Curve, Repeat, Spread, arrival, difference, spread


@dataclass(frozen=True, eq=False)
class Outcome:
    setting: Setting
    records: Mapping[Repeat, RunRecord]
    problem: UserError | None = None
    """Why the row was not run."""
    notes: Sequence[str] = ()
    place: tuple[str, str] | None = None
    """Its row and column, where a table has a column for each value of a key."""

    @property
    def label(self) -> str:
        return self.setting.label

    @property
    def planned(self) -> int:
        return len({*self.setting.repeats, *self.records})

    @property
    def paper(self) -> Published | None:
        """A partial corpus is not comparable, so it gets no figures."""
        return None if self.setting.partial else self.setting.paper

    @property
    def departures(self) -> list[str]:
        """From the paper's setting."""
        if not (paper := self.paper):
            return []
        if 0 < len({fold for fold, _ in self.curves}) < paper.folds:
            return [*paper.differences, f"fewer folds than its {paper.folds}"]
        if 0 < len(self.curves) < paper.repeats:
            return [*paper.differences, f"fewer repeats than its {paper.repeats}"]
        return paper.differences

    @functools.cached_property
    def facts(self) -> dict[Repeat, dict[str, Any]]:
        """Of the runs that have begun."""
        return {repeat: facts for repeat, record in self.records.items() if (facts := record.facts())}

    def statuses(self) -> Counter[str]:
        return Counter(facts["status"] for facts in self.facts.values())

    def having(self, status: str) -> dict[Repeat, RunRecord]:
        return {repeat: self.records[repeat] for repeat, own in self.facts.items() if own["status"] == status}

    @functools.cached_property
    def curves(self) -> dict[Repeat, Curve]:
        """Of the runs that finished. No other counts in any figure."""
        return {repeat: record.curve() for repeat, record in self.having("finished").items()}

    @functools.cached_property
    def counts(self) -> list[dict[str, Any]]:
        """Of the runs that finished: how their test clips were classed."""
        counts = (record.counts() for record in self.having("finished").values())
        return [{key: own[key] for key in ("confusion", "speakers")} for own in counts if "confusion" in own]

    def scores(self, kind: str) -> dict[Repeat, float]:
        """The kinds are final, validated, last10 and best; and updates, bytes and epsilon."""
        scores = {repeat: curve.scores() for repeat, curve in self.curves.items()}
        return {repeat: own[kind] for repeat, own in scores.items() if kind in own}

    def spread(self, kind: str) -> Spread | None:
        return spread(self.scores(kind).values())

    def less(self, other: "Outcome", kind: str) -> Spread | None:
        return difference(self.scores(kind), other.scores(kind))

    def arrival(self, target: float) -> Arrival | None:
        return arrival(self.curves.values(), target)
