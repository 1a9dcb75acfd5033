from abc import abstractmethod

from torch import Tensor

from fedaudio.components.base import Component


class Loss(Component):
    """What clients minimise. Test scores always use cross-entropy."""

    @abstractmethod
    def per_example(self, logits: Tensor, labels: Tensor) -> Tensor:
        """[batch], from `logits` [batch, classes] and `labels` [batch]."""
