"""`--offline`. It is kept in the environment, where libraries and child processes look for it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def no_network() -> Iterator[None]:
    from unittest import mock  # Slow to import, and `--help` never needs it.

    mode = "disabled" if os.environ.get("WANDB_MODE") == "disabled" else "offline"
    with mock.patch.dict(
        os.environ, FEDAUDIO_OFFLINE="1", HF_HUB_OFFLINE="1", WANDB_MODE=mode, WANDB_ERROR_REPORTING="false"
    ):
        yield


def is_offline() -> bool:
    """Whether the command may make no network call."""
    return os.environ.get("FEDAUDIO_OFFLINE") == "1"
