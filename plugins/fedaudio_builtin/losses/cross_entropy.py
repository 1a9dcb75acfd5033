import torch.nn.functional as F
from torch import Tensor

import fedaudio


class CrossEntropy(fedaudio.Loss):
    """The negative log-probability of the label."""

    def per_example(self, logits: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(logits, labels, reduction="none")
