import fedaudio
from fedaudio_builtin.noise.awgn import WhiteNoise
from fedaudio_builtin.noise.background import Background
from fedaudio_builtin.noise.faults import DropOuts, FaultyClients
from fedaudio_builtin.noise.label_errors import LabelErrors
from fedaudio_builtin.noise.label_matrix import LabelMatrix


@fedaudio.hookimpl
def fedaudio_noise_models() -> dict[str, type[fedaudio.Noise]]:
    return {
        "awgn": WhiteNoise,
        "background": Background,
        "label_errors": LabelErrors,
        "label_matrix": LabelMatrix,
        "faulty_clients": FaultyClients,
        "drop_outs": DropOuts,
    }
