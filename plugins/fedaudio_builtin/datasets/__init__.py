import fedaudio
from fedaudio_builtin.datasets.crema_d import CremaD
from fedaudio_builtin.datasets.iemocap import Iemocap
from fedaudio_builtin.datasets.speech_commands import SpeechCommands
from fedaudio_builtin.datasets.synthetic import Synthetic
from fedaudio_builtin.datasets.urbansound8k import UrbanSound8K


@fedaudio.hookimpl
def fedaudio_datasets() -> dict[str, type[fedaudio.Dataset]]:
    return {
        "speech_commands": SpeechCommands,
        "iemocap": Iemocap,
        "crema_d": CremaD,
        "urbansound8k": UrbanSound8K,
        "synthetic": Synthetic,
    }
