import torch
from torch import Tensor

import fedaudio


class Mixup(fedaudio.Classifier):
    """Mixup (Zhang et al., 2018) in the turns whose state gives `mixup`, the Beta distribution's α."""

    def training_step(self, batch: fedaudio.Batch, batch_idx: int) -> Tensor:
        if not (alpha := self.turn.state.get("mixup")):
            return super().training_step(batch, batch_idx)
        share = float(torch.distributions.Beta(alpha, alpha).sample())
        # The batch is shuffled already, so each row's neighbour is a random partner.
        other = fedaudio.Batch(*(column.roll(1, dims=0) for column in batch))
        logits = self(
            share * batch.features + (1 - share) * other.features, batch.lengths.maximum(other.lengths)
        )
        return share * self.batch_loss(logits, batch) + (1 - share) * self.batch_loss(logits, other)
