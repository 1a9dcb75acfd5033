import torch
from pydantic import PositiveFloat

import fedaudio


class FedDyn(fedaudio.Algorithm):
    """FedDyn (Acar et al., 2021): a linear term moves each client's optimum onto the global one.

    Client i minimises loss - g_i . w + alpha / 2 * |w - global| ** 2, and then sets g_i = g_i - alpha *
    update. With h the mean of all the g_i, the server sends out the cohort's mean model less h / alpha.
    Clients weigh the same, whatever their size.
    """

    alpha: PositiveFloat = 0.1
    """The strength of both terms. The less that clients train in a round, the larger it must be."""

    voids_privacy = "its server state sums the clients' updates with no clipping or noise"
    voids_robustness = "every update enters its server state, unfiltered"

    def round(self, federation: "fedaudio.Federation") -> None:
        cohort, g, state = federation.sample(), federation.client_state, federation.state
        updates = federation.train(cohort, pull=self.alpha, shift=[-g[i] if i in g else None for i in cohort])

        for i, update in zip(cohort, updates.deltas, strict=True):
            g[i] = g.get(i, 0) - self.alpha * update
        state["h"] = state.get("h", 0) - self.alpha * updates.deltas.sum(dim=0) / self.context.population

        mean = federation.aggregate(updates, torch.ones_like(updates.sizes))
        federation.server_step(fedaudio.Update(mean.delta - state["h"] / self.alpha, mean.buffers))

    def evaluated_weights(self, federation: "fedaudio.Federation") -> "fedaudio.Weights":
        """The cohort's mean model, which the authors score too."""
        sent = federation.weights
        return fedaudio.Weights(sent.parameters + federation.state.get("h", 0) / self.alpha, sent.buffers)
