"""Each kind of features, and each model, on a little real speech from speakers that it was not trained on."""

import pytest
import torch

import fedaudio
from fedaudio_builtin.features import apc

pytestmark = pytest.mark.slow

SMALL = {"model.hidden": 32, "federation.rounds": 25}
PROBE = {"model.name": "linear_probe"}


def accuracy(changes, files, pattern, folder):
    """`files` maps each label to its clips. The score is that of the first of five folds."""
    for label, paths in files.items():
        (folder / "clips" / label).mkdir(parents=True)
        for path in sorted(paths)[:60]:
            (folder / "clips" / label / path.name).symlink_to(path)
    experiment = {
        "folds": [1],
        "dataset": {"name": "folder", "root": folder / "clips", "pattern": pattern},
        "partitioner": {"name": "iid", "clients": 2},
        "client": {"lr": 0.1, "momentum": 0.9, "batch_size": 8},
        "federation": {"rounds": 12, "clients_per_round": 2, "eval_every": 100},
        "trackers": {"wandb": False},
    }
    return fedaudio.run(experiment, set=changes, out=folder / "out", engine="reference").runs.final[0]


@pytest.fixture
def learns_words(real_data, tmp_path):
    """Four words and 48 test clips: guessing gets over half right about once in 10,000 tries."""
    files = {
        word: real_data.glob(f"mini_speech_commands/{word}/*.wav") for word in ("no", "stop", "up", "yes")
    }
    return lambda changes: accuracy(changes, files, "(?P<speaker>[0-9a-f]+)_nohash", tmp_path) > 0.5


def test_mfcc(learns_words):
    assert learns_words(SMALL | {"features.name": "mfcc", "features.step": 320})


def test_joined(learns_words):
    parts = {"mel": {"bands": 40}, "pitch": {}}
    assert learns_words(SMALL | {"features.name": "joined", "features.parts": parts})


def test_apc_with_random_weights(learns_words, tmp_path):
    torch.manual_seed(0)
    torch.save({"model": apc.Encoder().state_dict()}, tmp_path / "random.ckpt")
    options = {"features.name": "apc", "features.checkpoint": tmp_path / "random.ckpt"}
    assert learns_words(options | {"model.hidden": 32})


@pytest.mark.parametrize(("name", "layer"), [("openai/whisper-tiny", 4), ("facebook/wav2vec2-base-960h", 1)])
def test_a_probe_on_published_weights(learns_words, hub, name, layer):
    options = {"features.name": "pretrained", "features.folder": hub(name), "features.layer": layer}
    assert learns_words(options | PROBE)


def test_bc_resnet(learns_words):
    assert learns_words({"features.bands": 40, "features.step": 320, "model.name": "bc_resnet"})


def test_pitch_tells_anger_from_sadness(real_data, tmp_path):
    files = {mood: real_data.glob(f"CREMA-D/AudioWAV/*_{mood}_*.wav") for mood in ("ANG", "SAD")}
    changes = PROBE | {"features.name": "pitch", "normalise": "speaker"}
    assert accuracy(changes, files, r"(?P<speaker>\d{4})_", tmp_path) > 0.8
