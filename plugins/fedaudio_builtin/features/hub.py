"""Weights from the Hugging Face hub, kept as plain files in the data folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import fedaudio

UNKNOWN_LICENCE = "licence on its Hugging Face page"


def folder_of(repository: str) -> str:
    """Relative to the data folder."""
    return f"weights/{repository.replace('/', '--')}"


def located(weights: Path | None) -> Path:
    if weights is None:
        raise fedaudio.UserError("Call files(data_folder) before extract, so that the weights are found.")
    return weights


@contextmanager
def reporting_failure(repository: str, ways_on: str) -> Iterator[None]:
    try:
        yield
    except fedaudio.UserError:
        raise
    except Exception as error:  # The hub passes on the errors of whichever HTTP library it uses.
        raise fedaudio.Unavailable(
            f"{repository} could not be fetched from the Hugging Face hub ({type(error).__name__}). {ways_on}"
        ) from error
