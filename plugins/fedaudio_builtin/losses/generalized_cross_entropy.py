import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

import fedaudio


class GeneralizedCrossEntropy(fedaudio.Loss):
    """(1 - p ** q) / q, with p the label's probability (Zhang and Sabuncu, 2018)."""

    q: float = Field(0.7, gt=0, le=1)
    """Near 0 it is cross-entropy. At 1 it is half the absolute error: most robust, and slowest to learn."""

    def per_example(self, logits: Tensor, labels: Tensor) -> Tensor:
        log_p = -F.cross_entropy(logits, labels, reduction="none")
        return -(self.q * log_p).expm1() / self.q  # p ** q has an infinite slope where p rounds to 0.
