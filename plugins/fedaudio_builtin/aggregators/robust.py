import math
from fractions import Fraction

import fedaudio


class Robust(fedaudio.Aggregator):
    """An aggregator that withstands faulty updates, provided that the algorithm lets none past it."""

    def check(self, experiment: "fedaudio.Experiment") -> None:
        if reason := experiment.algorithm.voids_robustness:
            refusal = "The aggregator {aggregator} cannot shield {algorithm} from faulty clients"
            raise fedaudio.UserError(f"{refusal.format_map(experiment.names)}: {reason}.")


def rounded_up(share: float, count: int) -> int:
    """Rounding down would leave a small cohort with no defence. In binary, 0.28 × 25 is above 7."""
    return math.ceil(Fraction(str(share)) * count)
