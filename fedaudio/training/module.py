"""The LightningModule that defines local training, on every engine and in centralized runs."""

import torch
from lightning import LightningModule
from torch import Tensor, nn

from fedaudio.components.loss import Loss
from fedaudio.data.examples import Batch
from fedaudio.experiment.schema import ClientSettings
from fedaudio.training.job import Turn
from fedaudio.training.weights import Weights, split_like


class Classifier(LightningModule):
    """The experiment's loss and SGD around a network. Subclass it to change either."""

    settings: ClientSettings
    turn: Turn
    """Of the client that is training. The engine sets both."""
    criterion: Loss

    def __init__(self, network: nn.Module | None = None) -> None:
        """Leave out `network` if the subclass has layers and a `forward` of its own."""
        super().__init__()
        if network is not None:
            self.network = network

    def forward(self, features: Tensor, lengths: Tensor) -> Tensor:
        return self.network(features, lengths)

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        return self.batch_loss(self(batch.features, batch.lengths), batch)

    def batch_loss(self, logits: Tensor, batch: Batch) -> Tensor:
        """The experiment's loss, averaged with the rows' weights."""
        return (self.criterion.per_example(logits, batch.labels) * batch.weights).sum()

    @torch.no_grad()
    def frozen_logits(self, weights: Weights, batch: Batch) -> Tensor:
        """What the model would predict with other weights, such as `self.turn.start`. No gradient flows."""
        others: dict[str, Tensor] = {}
        for flat, own in (
            (weights.parameters, self.named_parameters()),
            (weights.buffers, self.named_buffers()),
        ):
            named = dict(own)
            pieces = split_like(flat, list(named.values()))
            others |= {name: piece.to(named[name]) for name, piece in zip(named, pieces, strict=True)}
        training = self.training
        try:
            return torch.func.functional_call(self.eval(), others, (batch.features, batch.lengths))
        finally:
            self.train(training)

    def predict_step(self, batch: Batch, batch_idx: int) -> Tensor:
        """Logits, which evaluation turns into scores."""
        return self(batch.features, batch.lengths)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        """Called afresh for each client in each round."""
        settings = self.settings
        return torch.optim.SGD(
            self.parameters(), settings.lr, settings.momentum, weight_decay=settings.weight_decay, fused=True
        )
