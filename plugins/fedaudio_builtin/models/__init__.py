import fedaudio
from fedaudio_builtin.models.conv_gru import ConvGru


@fedaudio.hookimpl
def fedaudio_models() -> dict[str, type[fedaudio.Model]]:
    return {"conv_gru": ConvGru}
