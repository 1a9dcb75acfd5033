import os
from pathlib import Path

import hypothesis
import pytest
import torch

import fedaudio
from fedaudio.registry import unregister

os.environ.update(
    WANDB_MODE="disabled", WANDB_ERROR_REPORTING="false", HF_HUB_OFFLINE="1", FEDAUDIO_REPORT="0"
)
os.environ.pop("FEDAUDIO_DATA", None)
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # Read when Triton is imported, which other libraries do too.
torch.set_num_threads(1)  # On a busy machine, threads that spin make tiny operations a hundred times slower.

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=50, database=None
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["FEDAUDIO_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds the real corpora."""
    if "FEDAUDIO_TEST_DATA" not in os.environ:
        pytest.skip("set FEDAUDIO_TEST_DATA to a folder of real corpora")
    return Path(os.environ["FEDAUDIO_TEST_DATA"])


@pytest.fixture
def tiny():
    """An experiment that runs in a fraction of a second."""
    return {
        "folds": [1],
        "dataset": {"name": "synthetic", "speakers": 10, "words": 3, "clips_per_speaker": 12},
        "features": {"bands": 20},
        "model": {"hidden": 16},
        "client": {"batch_size": 5},
        "federation": {"rounds": 4, "clients_per_round": 3},
        "trackers": {"wandb": False},
    }


@pytest.fixture
def register():
    """register(algorithms={"name": Class}) adds plugins for the length of the test."""

    def add(**kinds):
        hooks = {f"fedaudio_{kind}": fedaudio.hookimpl(_returning(names)) for kind, names in kinds.items()}
        fedaudio.register(type("Plugin", (), hooks), "test")

    yield add
    unregister("test")


def _returning(names):
    return lambda: names
