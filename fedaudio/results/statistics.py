"""The arithmetic of the tables and plots."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

Repeat = tuple[int, int]
"""A fold and a seed."""

CONFIDENCE = 0.95
LAST = 10


@dataclass(frozen=True, eq=False)
class Curve:
    """One run, at each of its evaluations."""

    rounds: np.ndarray
    test: np.ndarray
    validation: np.ndarray | None = None
    spent: Mapping[str, np.ndarray] = field(default_factory=dict)
    """The `updates`, `bytes` and `epsilon` so far, where the run logged them."""

    def scores(self) -> dict[str, float]:
        scores = {"final": self.test[-1], "last10": self.test[-LAST:].mean(), "best": self.test.max()}
        if self.validation is not None:
            scores["validated"] = self.test[self.validation.argmax()]
        totals = {name: values[-1] for name, values in self.spent.items()}
        return {name: float(value) for name, value in (scores | totals).items()}

    def first_round(self, target: float) -> float:
        """Infinite if the score never reaches the target."""
        # Scores are float32, in which 55 right of 100 may fall just short of 0.55.
        reached = self.rounds[self.test >= target - 1e-7]
        return int(reached[0]) if len(reached) else math.inf


class Spread(NamedTuple):
    mean: float
    deviation: float | None
    """The sample standard deviation; None for a single repeat."""
    repeats: int

    def interval(self) -> tuple[float, float] | None:
        """Student's confidence interval of the mean."""
        if self.deviation is None:
            return None
        from scipy.special import stdtrit

        half = float(stdtrit(self.repeats - 1, (1 + CONFIDENCE) / 2)) * self.deviation / self.repeats**0.5
        return self.mean - half, self.mean + half


class Arrival(NamedTuple):
    round: float
    """By when more than half of the repeats had reached the target; infinite if they never did."""
    reached: int
    repeats: int


class Band(NamedTuple):
    x: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray


def spread(values: Iterable[float]) -> Spread | None:
    if not (values := list(values)):
        return None
    return Spread(statistics.fmean(values), statistics.stdev(values) if values[1:] else None, len(values))


def difference(scores: Mapping[Repeat, float], others: Mapping[Repeat, float]) -> Spread | None:
    """The scores less the others, over the folds and seeds that both finished."""
    return spread(score - others[repeat] for repeat, score in scores.items() if repeat in others)


def arrival(curves: Iterable[Curve], target: float) -> Arrival | None:
    """A median, because a mean would have to leave out, or invent a round for, repeats that never arrive."""
    if not (firsts := [curve.first_round(target) for curve in curves]):
        return None
    return Arrival(statistics.median_high(firsts), sum(map(math.isfinite, firsts)), len(firsts))


def band(curves: Sequence[Curve], against: str) -> Band | None:
    """The mean curve against "rounds", "updates" or "bytes", over the range that every repeat covers."""
    xs = [curve.rounds if against == "rounds" else curve.spent.get(against, np.empty(0)) for curve in curves]
    if not (xs and all(x.any() for x in xs)):
        return None
    grid = np.unique(np.concatenate(xs))
    grid = grid[(grid >= max(x[0] for x in xs)) & (grid <= min(x[-1] for x in xs))]
    scores = np.array([np.interp(grid, x, curve.test) for x, curve in zip(xs, curves, strict=True)])
    return Band(grid, scores.mean(axis=0), scores.std(axis=0, ddof=min(1, len(curves) - 1)))
