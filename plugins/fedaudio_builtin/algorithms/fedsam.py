from pydantic import NonNegativeFloat
from torch import nn

import fedaudio


class FedSam(fedaudio.Algorithm):
    """FedSAM (Qu et al., 2022; Caldarola et al., 2022): clients seek flat minima.

    With g the batch's gradient at w, each step follows the same batch's gradient at w + rho * g / |g|.
    """

    rho: NonNegativeFloat = 0.05
    """How far uphill the gradient is taken."""

    def classifier(self, network: nn.Module) -> "fedaudio.Classifier":
        from fedaudio_builtin.algorithms.steps.sharpness_aware import SharpnessAware

        return SharpnessAware(network, self.rho)
