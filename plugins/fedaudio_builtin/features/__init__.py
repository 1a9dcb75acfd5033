import fedaudio
from fedaudio_builtin.features.apc import Apc
from fedaudio_builtin.features.mel import Mel


@fedaudio.hookimpl
def fedaudio_features() -> dict[str, type[fedaudio.Features]]:
    return {"mel": Mel, "apc": Apc}
