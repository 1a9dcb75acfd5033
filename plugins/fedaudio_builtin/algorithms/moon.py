from pydantic import NonNegativeFloat, PositiveFloat
from torch import nn

import fedaudio


class Moon(fedaudio.Algorithm):
    """MOON (Li et al., 2021): a contrastive loss between models' representations.

    It draws a client's representation of each example towards the global model's, and away from that of
    the client's own last model. The representation is the input of the model's last layer.
    """

    mu: NonNegativeFloat = 1.0
    """The weight of the contrastive loss. 0 is FedAvg."""
    temperature: PositiveFloat = 0.5
    """Divides the cosine similarities."""

    voids_privacy = "its clients keep models between rounds, which the accounting for sampling does not cover"

    def round(self, federation: "fedaudio.Federation") -> None:
        cohort, previous = federation.sample(), federation.client_state
        updates = federation.train(cohort, state=[previous.get(i, {}) for i in cohort])
        for row, i in enumerate(cohort):
            previous[i] = vars(updates.trained(row))
        federation.server_step(federation.aggregate(updates))

    def classifier(self, network: nn.Module) -> "fedaudio.Classifier":
        from fedaudio_builtin.algorithms.steps.contrastive import Contrastive

        return Contrastive(network, self.mu, self.temperature)
