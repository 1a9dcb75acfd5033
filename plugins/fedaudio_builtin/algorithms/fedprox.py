from pydantic import NonNegativeFloat

import fedaudio


class FedProx(fedaudio.Algorithm):
    """FedProx (Li et al., 2020): clients minimise loss + mu / 2 * |w - global| ** 2."""

    mu: NonNegativeFloat = 0.01
    """How strongly clients are held to the global model. 0 is FedAvg."""

    voids_privacy = None

    def round(self, federation: "fedaudio.Federation") -> None:
        updates = federation.train(federation.sample(), pull=self.mu)
        federation.server_step(federation.aggregate(updates))
