"""Refuses a plugin's training step that would silently ignore what the experiment asks for."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fedaudio.components.loss import Loss
from fedaudio.data.examples import Examples
from fedaudio.errors import UserError
from fedaudio.experiment.schema import ClientSettings
from fedaudio.randomness import seed_torch
from fedaudio.training.dropout import drawing
from fedaudio.training.job import Turn
from fedaudio.training.module import Classifier
from fedaudio.training.weights import Weights


class _Raised(Loss):
    loss: Loss

    def per_example(self, logits: Tensor, labels: Tensor) -> Tensor:
        return self.loss.per_example(logits, labels) + 1


def check_step(module: Classifier, settings: ClientSettings, examples: Examples, classes: int) -> None:
    """A step heeds a setting if its loss moves with it. The module is left as it was."""
    kind, loss = type(module), module.criterion
    if (kind.training_step, kind.batch_loss) == (Classifier.training_step, Classifier.batch_loss):
        return
    start, ids = Weights.of(module), np.arange(4) % len(examples)

    def step(criterion: Loss, importance: np.ndarray | None = None) -> float:
        module.criterion, module.settings, module.turn = criterion, settings, Turn(start)
        seed_torch(0)
        try:
            with drawing():
                batch = examples.batch(ids, np.arange(4) % classes, importance)
                return module.train().training_step(batch, 0).item()
        finally:
            module.criterion = loss
            del module.settings, module.turn
            start.load_into(module.eval())

    if not _is_cross_entropy(loss, classes) and step(loss) == step(_Raised(loss=loss)):
        ignored = f"the loss {type(loss).__name__}"
    elif settings.balance_classes and step(loss) == step(loss, np.array([0.1, 0.3, 0.9, 2.7])):
        ignored = "client.balance_classes"
    else:
        return
    raise UserError(
        f"{kind.__name__}.training_step ignores {ignored}. Leave that setting out, or have the step use "
        "self.batch_loss(logits, batch)."
    )


def _is_cross_entropy(loss: Loss, classes: int) -> bool:
    """Cross-entropy is what an experiment gets unasked, so a step may replace it."""
    logits, labels = torch.linspace(-4, 4, classes).expand(classes, -1), torch.arange(classes)
    return torch.allclose(loss.per_example(logits, labels), F.cross_entropy(logits, labels, reduction="none"))
