import fedaudio
from fedaudio_builtin.algorithms.centralized import Centralized
from fedaudio_builtin.algorithms.fedadagrad import FedAdagrad
from fedaudio_builtin.algorithms.fedavg import FedAvg
from fedaudio_builtin.algorithms.fedavgm import FedAvgM
from fedaudio_builtin.algorithms.fedcorr import FedCorr
from fedaudio_builtin.algorithms.feddyn import FedDyn
from fedaudio_builtin.algorithms.fednova import FedNova
from fedaudio_builtin.algorithms.fedopt import FedOpt
from fedaudio_builtin.algorithms.fedprox import FedProx
from fedaudio_builtin.algorithms.fedsam import FedSam
from fedaudio_builtin.algorithms.fedyogi import FedYogi
from fedaudio_builtin.algorithms.moon import Moon
from fedaudio_builtin.algorithms.scaffold import Scaffold


@fedaudio.hookimpl
def fedaudio_algorithms() -> dict[str, type[fedaudio.Algorithm]]:
    return {
        "fedavg": FedAvg,
        "fedavgm": FedAvgM,
        "fedopt": FedOpt,
        "fedyogi": FedYogi,
        "fedadagrad": FedAdagrad,
        "fedprox": FedProx,
        "scaffold": Scaffold,
        "fednova": FedNova,
        "feddyn": FedDyn,
        "moon": Moon,
        "fedsam": FedSam,
        "fedcorr": FedCorr,
        "centralized": Centralized,
    }
