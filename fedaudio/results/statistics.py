"""The arithmetic of the tables."""

import math
import statistics
from collections.abc import Iterable, Mapping
from typing import NamedTuple

Curve = Mapping[int, float]
Repeat = tuple[int, int]
"""A fold and a seed."""


class Spread(NamedTuple):
    mean: float
    deviation: float | None
    """The sample standard deviation; None for a single repeat."""


class Arrival(NamedTuple):
    round: float
    """By when more than half of the repeats had reached the target; infinite if they never did."""
    reached: int
    repeats: int


def spread(values: Iterable[float]) -> Spread | None:
    if not (values := list(values)):
        return None
    return Spread(statistics.fmean(values), statistics.stdev(values) if len(values) > 1 else None)


def drop(baseline: Mapping[Repeat, float], scores: Mapping[Repeat, float]) -> Spread | None:
    """The baseline less the score, over the folds and seeds that both finished."""
    return spread(baseline[repeat] - score for repeat, score in scores.items() if repeat in baseline)


def arrival(curves: Iterable[Curve], target: float) -> Arrival | None:
    """A median, because a mean would have to leave out, or invent a round for, repeats that never arrive."""
    # Scores are float32, in which 55 right of 100 may fall just short of 0.55.
    firsts = [
        min((n for n, score in curve.items() if score >= target - 1e-7), default=math.inf) for curve in curves
    ]
    if not firsts:
        return None
    return Arrival(statistics.median_high(firsts), sum(map(math.isfinite, firsts)), len(firsts))
