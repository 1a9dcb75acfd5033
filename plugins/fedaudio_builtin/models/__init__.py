import fedaudio
from fedaudio_builtin.models.bc_resnet import BcResNet
from fedaudio_builtin.models.conv_gru import ConvGru
from fedaudio_builtin.models.linear_probe import LinearProbe


@fedaudio.hookimpl
def fedaudio_models() -> dict[str, type[fedaudio.Model]]:
    return {"conv_gru": ConvGru, "bc_resnet": BcResNet, "linear_probe": LinearProbe}
