import fedaudio
from fedaudio_builtin.features.apc import Apc
from fedaudio_builtin.features.joined import Joined
from fedaudio_builtin.features.mel import Mel
from fedaudio_builtin.features.mfcc import Mfcc
from fedaudio_builtin.features.pitch import Pitch
from fedaudio_builtin.features.pooled import Pooled
from fedaudio_builtin.features.pretrained import Pretrained


@fedaudio.hookimpl
def fedaudio_features() -> dict[str, type[fedaudio.Features]]:
    return {
        "mel": Mel,
        "mfcc": Mfcc,
        "pitch": Pitch,
        "apc": Apc,
        "pretrained": Pretrained,
        "joined": Joined,
        "pooled": Pooled,
    }
