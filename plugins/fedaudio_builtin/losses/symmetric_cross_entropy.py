import torch.nn.functional as F
from pydantic import NegativeFloat, NonNegativeFloat, PositiveFloat
from torch import Tensor

import fedaudio


class SymmetricCrossEntropy(fedaudio.Loss):
    """Cross-entropy plus its reverse, in which label and prediction change places (Wang et al., 2019).

    With p the label's probability, that is -alpha * log(p) - beta * log_zero * (1 - p).
    """

    alpha: NonNegativeFloat = 0.1
    """The weight of cross-entropy."""
    beta: PositiveFloat = 1.0
    """The weight of the reverse."""
    log_zero: NegativeFloat = -4.0
    """Stands for log(0) in the reverse."""

    def per_example(self, logits: Tensor, labels: Tensor) -> Tensor:
        log_p = -F.cross_entropy(logits, labels, reduction="none")
        return -self.alpha * log_p - self.beta * self.log_zero * (1 - log_p.exp())
