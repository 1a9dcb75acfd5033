"""The built-in plugins. They arrive by entry point and use the public API alone, as anyone else's do."""

import fedaudio
from fedaudio_builtin.aggregators.mean import Mean
from fedaudio_builtin.algorithms.centralized import Centralized
from fedaudio_builtin.algorithms.fedavg import FedAvg
from fedaudio_builtin.algorithms.fedopt import FedOpt
from fedaudio_builtin.datasets.crema_d import CremaD
from fedaudio_builtin.datasets.iemocap import Iemocap
from fedaudio_builtin.datasets.speech_commands import SpeechCommands
from fedaudio_builtin.datasets.synthetic import Synthetic
from fedaudio_builtin.datasets.urbansound8k import UrbanSound8K
from fedaudio_builtin.features.apc import Apc
from fedaudio_builtin.features.mel import Mel
from fedaudio_builtin.models.conv_gru import ConvGru
from fedaudio_builtin.noise.awgn import WhiteNoise
from fedaudio_builtin.noise.label_errors import LabelErrors
from fedaudio_builtin.partitioners.dirichlet import Dirichlet
from fedaudio_builtin.partitioners.iid import Iid
from fedaudio_builtin.partitioners.speaker import BySpeaker
from fedaudio_builtin.trackers.wandb import WeightsAndBiases


@fedaudio.hookimpl
def fedaudio_datasets() -> dict[str, type[fedaudio.Dataset]]:
    return {
        "speech_commands": SpeechCommands,
        "iemocap": Iemocap,
        "crema_d": CremaD,
        "urbansound8k": UrbanSound8K,
        "synthetic": Synthetic,
    }


@fedaudio.hookimpl
def fedaudio_partitioners() -> dict[str, type[fedaudio.Partitioner]]:
    return {"speaker": BySpeaker, "dirichlet": Dirichlet, "iid": Iid}


@fedaudio.hookimpl
def fedaudio_noise_models() -> dict[str, type[fedaudio.Noise]]:
    return {"awgn": WhiteNoise, "label_errors": LabelErrors}


@fedaudio.hookimpl
def fedaudio_features() -> dict[str, type[fedaudio.Features]]:
    return {"mel": Mel, "apc": Apc}


@fedaudio.hookimpl
def fedaudio_models() -> dict[str, type[fedaudio.Model]]:
    return {"conv_gru": ConvGru}


@fedaudio.hookimpl
def fedaudio_aggregators() -> dict[str, type[fedaudio.Aggregator]]:
    return {"mean": Mean}


@fedaudio.hookimpl
def fedaudio_algorithms() -> dict[str, type[fedaudio.Algorithm]]:
    return {"fedavg": FedAvg, "fedopt": FedOpt, "centralized": Centralized}


@fedaudio.hookimpl
def fedaudio_trackers() -> dict[str, type[fedaudio.Tracker]]:
    return {"wandb": WeightsAndBiases}
