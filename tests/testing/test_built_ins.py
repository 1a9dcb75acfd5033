"""Every built-in plugin passes the checks that anyone else's does."""

import itertools

import numpy as np
import pytest
import soundfile
import torch

from fedaudio import registry
from fedaudio.testing import checks, training
from fedaudio_builtin.features.mel import Mel
from fedaudio_builtin.features.pitch import Pitch
from tests.support import skip_without

# For those that cannot run on their defaults. Any other that is added must, or be given a line here.
OPTIONS = {
    "synthetic": {"speakers": 5},
    "classes": {"clients": 4},
    "column": {"column": "site"},
    "dirichlet": {"clients": 4, "alpha": 0.5},
    "iid": {"clients": 4},
    "sizes": {"clients": 4},
    "awgn": {"snr_db": 10},
    "drop_outs": {"chance": 0.3},
    "faulty_clients": {"sends": "random", "share": 0.25},
    "label_errors": {"ratio": 0.3},
    "label_matrix": {"matrix": ((0.5, 0.5, 0), (0, 1, 0), (0.2, 0, 0.8))},
    "joined": {"parts": {"mel": Mel(), "pitch": Pitch()}},
    "pooled": {"parts": {"mel": Mel()}},
    "conv_gru": {"hidden": 16},
    "lightning": {"logger": "CSVLogger"},
}
SETTINGS = {
    "bc_resnet": {"features.bands": 40, "federation.rounds": 2, "federation.clients_per_round": 2},
    "conv_gru": {"features.bands": 20, "federation.rounds": 2, "federation.clients_per_round": 2},
    "pooled": {"normalise": "none"},
    "fedcorr": {"federation.rounds": 6},  # Enough for all three stages.
}
REAL_CORPORA = {"crema_d", "speech_commands", "urbansound8k"}
SLOW = {*REAL_CORPORA, "pretrained"}
SLOW_CHECKS = {training.processes_engine, training.cohort_engine, training.tracks}


def write_tone(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, 0.1 * np.sin(np.arange(8000) * len(path.name) / 100), 16000)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("recordings")
    for word, take in itertools.product(("no", "yes"), range(5)):
        write_tone(root / word / f"{take}.wav")
    return {"root": root}


@pytest.fixture
def background(folder):
    return folder | {"snr_db": 10}


@pytest.fixture
def manifest(folder, tmp_path):
    rows = [f"{path},{path.parent.name}" for path in sorted(folder["root"].glob("*/*.wav"))]
    (tmp_path / "clips.csv").write_text("\n".join(["path,label", *rows]))
    return {"path": tmp_path / "clips.csv"}


@pytest.fixture
def esc50(tmp_path):
    for name in ("1-100-A-0", "1-101-A-1", "2-102-A-0", "2-103-A-1"):
        write_tone(tmp_path / "audio" / f"{name}.wav")
    return {"root": tmp_path}


@pytest.fixture
def wandb(monkeypatch, tmp_path):
    monkeypatch.setenv("WANDB_MODE", "offline")
    for name in ("WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("WANDB_X_DISABLE_STATS", "true")
    return {}


@pytest.fixture
def iemocap(tmp_path):
    for number in range(1, 6):
        session, dialog, lines = tmp_path / f"Session{number}", f"Ses0{number}F_impro01", []
        for turn, emotion in enumerate(("neu", "hap", "sad", "ang")):
            write_tone(session / "sentences/wav" / dialog / f"{dialog}_F00{turn}.wav")
            lines.append(f"[1.0 - 1.5]\t{dialog}_F00{turn}\t{emotion}\t[2.5, 3.0, 2.0]\n")
        (session / "dialog/EmoEvaluation").mkdir(parents=True)
        (session / f"dialog/EmoEvaluation/{dialog}.txt").write_text("".join(lines))
    return {"root": tmp_path}


@pytest.fixture(scope="module")
def apc(tmp_path_factory):
    from tests.plugins.features.test_apc import s3prl_checkpoint

    torch.save(s3prl_checkpoint(), path := tmp_path_factory.mktemp("apc") / "random.ckpt")
    return {"checkpoint": path}


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    from tests.plugins.features.test_pretrained import NETWORKS, hf

    NETWORKS["hubert"]().save_pretrained(path := tmp_path_factory.mktemp("hubert"))
    hf.Wav2Vec2FeatureExtractor().save_pretrained(path)
    return {"folder": path}


def cases():
    for (kind, name), cls in registry.installed().classes.items():
        if registry.installed().owners[kind, name] == "FedAudio":
            for check in checks(cls):
                is_slow = name in SLOW or check in SLOW_CHECKS
                marks = [pytest.mark.slow] * is_slow
                yield pytest.param(name, cls, check, id=f"{kind}-{name}-{check.__name__}", marks=marks)


@pytest.mark.parametrize(("name", "cls", "check"), list(cases()))
def test_a_built_in(name, cls, check, request):
    if name == "private_mean":
        skip_without("dp_accounting")
    if name in REAL_CORPORA:
        options = {"root": cls().find(request.getfixturevalue("real_data"))}
    elif name in ("folder", "background", "manifest", "esc50", "iemocap", "apc", "pretrained", "wandb"):
        options = request.getfixturevalue(name)
    else:
        options = OPTIONS.get(name, {})
    check(cls(**options), SETTINGS.get(name))
