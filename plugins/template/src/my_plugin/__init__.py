from pydantic import NonNegativeFloat

import fedaudio


class MyPlugin(fedaudio.Algorithm):
    """FedAvg that trusts a client less the higher its training loss."""

    power: NonNegativeFloat = 1.0
    """A client's weight is its size over its loss to this power. 0 is FedAvg."""

    def round(self, federation: fedaudio.Federation) -> None:
        updates = federation.train(federation.sample())
        weights = updates.sizes / updates.losses.clamp(min=0.01) ** self.power
        federation.server_step(federation.aggregate(updates, weights))
        self.context.log("largest_share", weights.max() / weights.sum())


@fedaudio.hookimpl
def fedaudio_algorithms() -> dict[str, type[fedaudio.Algorithm]]:
    return {"my_plugin": MyPlugin}
