import fedaudio
from fedaudio_builtin.noise.awgn import WhiteNoise
from fedaudio_builtin.noise.label_errors import LabelErrors


@fedaudio.hookimpl
def fedaudio_noise_models() -> dict[str, type[fedaudio.Noise]]:
    return {"awgn": WhiteNoise, "label_errors": LabelErrors}
