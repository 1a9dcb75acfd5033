import fedaudio
from fedaudio_builtin.datasets.crema_d import CremaD
from fedaudio_builtin.datasets.esc50 import Esc50
from fedaudio_builtin.datasets.folder import Folder
from fedaudio_builtin.datasets.iemocap import Iemocap
from fedaudio_builtin.datasets.manifest import Manifest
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
        "esc50": Esc50,
        "folder": Folder,
        "manifest": Manifest,
        "synthetic": Synthetic,
    }
