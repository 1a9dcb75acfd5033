import os
from pathlib import Path

import hypothesis
import pytest

os.environ.update(WANDB_MODE="disabled", WANDB_ERROR_REPORTING="false", HF_HUB_OFFLINE="1")
os.environ.pop("FEDAUDIO_DATA", None)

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
