import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

import fedaudio


class LabelSmoothing(fedaudio.Loss):
    """Cross-entropy against a softened label (Szegedy et al., 2016)."""

    smoothing: float = Field(0.1, ge=0, lt=1)
    """The share of the label that is spread evenly over all the classes, its own included."""

    def per_example(self, logits: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(logits, labels, reduction="none", label_smoothing=self.smoothing)
