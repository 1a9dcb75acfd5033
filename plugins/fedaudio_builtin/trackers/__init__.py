import fedaudio
from fedaudio_builtin.trackers.wandb import WeightsAndBiases


@fedaudio.hookimpl
def fedaudio_trackers() -> dict[str, type[fedaudio.Tracker]]:
    return {"wandb": WeightsAndBiases}
