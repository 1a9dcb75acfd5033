import torch
import torch.nn.functional as F
from torch import Tensor, nn

import fedaudio


class Contrastive(fedaudio.Classifier):
    """MOON's step. A client's first turn has no last model, and so no contrastive loss."""

    def __init__(self, network: nn.Module, mu: float, temperature: float) -> None:
        super().__init__(network)
        self.mu, self.temperature = mu, temperature

    def training_step(self, batch: fedaudio.Batch, batch_idx: int) -> Tensor:
        last_layer = [layer for layer in self.modules() if list(layer.parameters(recurse=False))][-1]
        seen: list[Tensor] = []
        with last_layer.register_forward_pre_hook(lambda layer, inputs: seen.append(inputs[0].flatten(1))):
            loss = self.batch_loss(self(batch.features, batch.lengths), batch)
            if len(seen) != 1 or not seen[0].requires_grad:
                raise fedaudio.UserError(
                    "MOON needs a model that learns a representation, and then applies its last layer once."
                )
            if not self.turn.state:
                return loss
            self.frozen_logits(self.turn.start, batch)
            self.frozen_logits(fedaudio.Weights(**self.turn.state), batch)

        z, z_global, z_previous = seen
        similarities = torch.stack([F.cosine_similarity(z, z_global), F.cosine_similarity(z, z_previous)])
        contrastive = -(similarities / self.temperature).log_softmax(dim=0)[0]
        return loss + self.mu * (contrastive * batch.weights).sum()
