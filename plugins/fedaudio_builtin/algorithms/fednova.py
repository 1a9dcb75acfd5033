from dataclasses import replace

import fedaudio


class FedNova(fedaudio.Algorithm):
    """FedNova (Wang et al., 2020): a client that takes more steps gets no more say for it.

    w = w + sum(p_i * a_i) * sum(p_i * update_i / a_i), where p_i is client i's share of the cohort's
    examples and a_i counts its steps, momentum included.
    """

    voids_privacy = "it scales the aggregate by the clients' step counts, which get no noise"

    def round(self, federation: "fedaudio.Federation") -> None:
        updates = federation.train(federation.sample())
        a, p = federation.step_lengths(updates), updates.sizes / updates.sizes.sum()
        normalised = replace(updates, deltas=updates.deltas * (p @ a / a)[:, None])
        federation.server_step(federation.aggregate(normalised))
