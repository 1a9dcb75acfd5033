"""The LightningModule that defines local training, on every engine and in centralized runs."""

import torch
import torch.nn.functional as F
from lightning import LightningModule
from torch import Tensor, nn

from fedaudio.data.examples import Batch
from fedaudio.experiment.schema import ClientSettings


class Classifier(LightningModule):
    """Cross-entropy and SGD around a network. Subclass it to change either."""

    settings: ClientSettings
    """The settings of the client that is training. The engine sets them."""

    def __init__(self, network: nn.Module | None = None) -> None:
        """Leave out `network` if the subclass has layers and a `forward` of its own."""
        super().__init__()
        if network is not None:
            self.network = network

    def forward(self, features: Tensor, lengths: Tensor) -> Tensor:
        return self.network(features, lengths)

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        return F.cross_entropy(self(batch.features, batch.lengths), batch.labels)

    def predict_step(self, batch: Batch, batch_idx: int) -> Tensor:
        """Logits, which evaluation turns into scores."""
        return self(batch.features, batch.lengths)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        """Called afresh for each client in each round."""
        settings = self.settings
        return torch.optim.SGD(
            self.parameters(), settings.lr, settings.momentum, weight_decay=settings.weight_decay, fused=True
        )
