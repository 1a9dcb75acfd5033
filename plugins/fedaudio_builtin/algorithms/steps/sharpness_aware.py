import torch
from torch import Tensor, nn

import fedaudio


class SharpnessAware(fedaudio.Classifier):
    """FedSAM's step."""

    def __init__(self, network: nn.Module, rho: float) -> None:
        super().__init__(network)
        self.rho = rho

    def training_step(self, batch: fedaudio.Batch, batch_idx: int) -> Tensor:
        w = {name: parameter for name, parameter in self.named_parameters() if parameter.requires_grad}
        loss = self.batch_loss(self(batch.features, batch.lengths), batch)
        g = torch.autograd.grad(loss, list(w.values()), materialize_grads=True)
        scale = self.rho / nn.utils.get_total_norm(g).clamp(min=1e-12)

        uphill = {name: w[name] + scale * gradient for name, gradient in zip(w, g, strict=True)}
        # Copies, so that BatchNorm's statistics count each batch once.
        buffers = {name: buffer.clone() for name, buffer in self.named_buffers()}
        logits = torch.func.functional_call(self, uphill | buffers, (batch.features, batch.lengths))
        worst = self.batch_loss(logits, batch)
        return loss.detach() + (worst - worst.detach())  # The loss here, with the gradient there.
