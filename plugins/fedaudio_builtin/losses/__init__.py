import fedaudio
from fedaudio_builtin.losses.cross_entropy import CrossEntropy


@fedaudio.hookimpl
def fedaudio_losses() -> dict[str, type[fedaudio.Loss]]:
    return {"cross_entropy": CrossEntropy}
