import torch
from pydantic import PositiveFloat

import fedaudio


class Scaffold(fedaudio.Algorithm):
    """SCAFFOLD (Karimireddy et al., 2020, option II): control variates cancel each client's drift.

    Client i adds c - c_i to every gradient, and then sets c_i = c_i - c - update / (lr * steps). The
    server's c is the mean of all the c_i. Clients weigh the same, whatever their size.
    """

    server_lr: PositiveFloat = 1.0
    """A factor on the server's step."""

    voids_privacy = "its control variates reach the server with no clipping or noise"
    voids_robustness = "every update enters its control variate, unfiltered"

    def round(self, federation: "fedaudio.Federation") -> None:
        cohort, controls = federation.sample(), federation.client_state
        c = federation.state.get("c", torch.zeros_like(federation.weights.parameters))
        updates = federation.train(cohort, shift=[c - controls.get(i, 0) for i in cohort])

        changes = -c - updates.deltas / federation.step_lengths(updates)[:, None]
        for i, change in zip(cohort, changes, strict=True):
            controls[i] = controls.get(i, 0) + change
        federation.state["c"] = c + changes.sum(dim=0) / self.context.population
        federation.count_vectors(2 * len(cohort))  # c goes out, and the change in c_i comes back.

        mean = federation.aggregate(updates, torch.ones_like(updates.sizes))
        federation.server_step(fedaudio.Update(self.server_lr * mean.delta, mean.buffers))
