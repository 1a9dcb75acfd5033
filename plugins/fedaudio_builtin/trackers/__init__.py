import fedaudio
from fedaudio_builtin.trackers.loggers import LightningLogger, TensorBoard
from fedaudio_builtin.trackers.wandb import WeightsAndBiases


@fedaudio.hookimpl
def fedaudio_trackers() -> dict[str, type[fedaudio.Tracker]]:
    return {"wandb": WeightsAndBiases, "tensorboard": TensorBoard, "lightning": LightningLogger}
