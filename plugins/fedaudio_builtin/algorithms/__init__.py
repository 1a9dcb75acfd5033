import fedaudio
from fedaudio_builtin.algorithms.centralized import Centralized
from fedaudio_builtin.algorithms.fedavg import FedAvg
from fedaudio_builtin.algorithms.fedopt import FedOpt


@fedaudio.hookimpl
def fedaudio_algorithms() -> dict[str, type[fedaudio.Algorithm]]:
    return {"fedavg": FedAvg, "fedopt": FedOpt, "centralized": Centralized}
