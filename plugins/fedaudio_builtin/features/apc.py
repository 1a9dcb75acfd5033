import pickle
from argparse import Namespace
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar

import torch
from pydantic import PrivateAttr
from torch import Tensor, nn
from torch.nn.functional import pad
from torchaudio.compliance import kaldi

import fedaudio
from fedaudio_builtin.features import hub

REPOSITORY = "leo19941227/apc_series"
FILENAME = "apc_360hr.ckpt"
WAYS_ON = (
    f"Get https://huggingface.co/{REPOSITORY}/resolve/main/{FILENAME} and pass it with "
    "--set features.checkpoint=FILE, or use log-mel features with --set features.name=mel."
)

BANDS = 80
WIDTH = 512
FRAME_MS = 25
STEP_MS = 10
# Two frames, the fewest that have a standard deviation.
FEWEST_SAMPLES = (FRAME_MS + STEP_MS) * fedaudio.SAMPLE_RATE // 1000
# A band whose log energy varies less than this holds only rounding error.
FLAT_BAND_DEVIATION = 1e-4


class Apc(fedaudio.Features):
    """Autoregressive predictive coding (Chung et al., 2019): 512 pretrained features every 10 ms."""

    checkpoint: Path | None = None
    """An APC checkpoint in s3prl's format. By default, apc_360hr.ckpt from the Hugging Face hub."""

    incidental: ClassVar[set[str]] = {"checkpoint"}
    _found: Path | None = PrivateAttr(None)

    def downloads(self) -> list[fedaudio.Download]:
        return [] if self.checkpoint else [PUBLISHED]

    def files(self, data: Path) -> list[Path]:
        path = self.checkpoint or data / PUBLISHED.folder / FILENAME
        if not path.is_file():
            if self.checkpoint:
                raise fedaudio.UserError(f"The APC checkpoint {path} is not a file. {WAYS_ON}")
            raise fedaudio.Unavailable(f"The APC weights are not in {path.parent}. {WAYS_ON}")
        load_encoder(path)  # So that a bad file is reported before any work.
        self._found = path
        return [path]

    @torch.no_grad()
    def extract(self, waveforms: Sequence[Tensor]) -> list[Tensor]:
        encoder = load_encoder(hub.located(self._found or self.checkpoint))
        # Clip by clip: memory follows the longest clip, and not a bit depends on other clips.
        # Batches would save under half the time, and round differently with each mix of clips.
        return [encoder(normalised_filter_banks(waveform)) for waveform in waveforms]


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.rnn_layers = nn.ModuleList(nn.GRU(inputs, WIDTH) for inputs in (BANDS, WIDTH, WIDTH))

    def forward(self, frames: Tensor) -> Tensor:
        first, *residual_layers = self.rnn_layers
        hidden, _ = first(frames)
        for layer in residual_layers:
            hidden = hidden + layer(hidden)[0]
        return hidden


def normalised_filter_banks(waveform: Tensor) -> Tensor:
    banks = kaldi.fbank(
        pad(waveform, (0, max(0, FEWEST_SAMPLES - len(waveform))))[None],
        num_mel_bins=BANDS,
        frame_length=FRAME_MS,
        frame_shift=STEP_MS,
        sample_frequency=fedaudio.SAMPLE_RATE,
        window_type="hamming",
    )
    deviation, mean = torch.std_mean(banks, dim=0)
    return torch.where(deviation > FLAT_BAND_DEVIATION, (banks - mean) / deviation, 0.0)


def fetch(staging: fedaudio.Staging) -> None:
    import huggingface_hub  # Slow to import, and most runs never need it.

    with hub.reporting_failure(REPOSITORY, WAYS_ON):
        huggingface_hub.hf_hub_download(REPOSITORY, FILENAME, local_dir=staging.folder)


PUBLISHED = fedaudio.Download("APC weights", hub.folder_of(REPOSITORY), hub.UNKNOWN_LICENCE, None, fetch)


def load_encoder(path: Path) -> Encoder:
    status = path.stat()
    return _load_encoder(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=2)
def _load_encoder(path: Path, version: tuple[int, ...]) -> Encoder:
    """`version` is only part of the cache's key, so that a replaced file is read again."""
    try:
        return encoder_from(read_checkpoint(path))
    except ValueError as error:
        raise fedaudio.UserError(f"{path} is not a usable APC checkpoint: {error}. {WAYS_ON}") from error


def read_checkpoint(path: Path) -> Any:
    try:
        # s3prl saves its command line beside the weights.
        with torch.serialization.safe_globals([Namespace]):
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise ValueError("it is damaged, or holds code as well as weights, which is never run") from error
    except PermissionError as error:
        raise ValueError("you have no permission to read it") from error
    except Exception as error:  # What a damaged file raises depends on where the damage is.
        raise ValueError("it is damaged or cut short") from error


def encoder_from(checkpoint: Any) -> Encoder:
    with torch.device("meta"):  # Initialising weights would draw from the global random generator.
        encoder = Encoder()
    try:
        weights = {
            name: tensor.float()
            for name, tensor in checkpoint["model"].items()
            if name.startswith("rnn_layers.")
        }
        encoder.load_state_dict(weights, assign=True)
    except (AttributeError, LookupError, RuntimeError, TypeError) as error:
        raise ValueError(
            f"it does not hold three GRUs of width {WIDTH} over {BANDS} bands, as model.rnn_layers"
        ) from error
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise ValueError("some of its weights are NaN or infinite")
    check_training_settings(checkpoint)
    return encoder.eval()


def check_training_settings(checkpoint: Any) -> None:
    """Weights of the right shapes give wrong features if they were trained on other inputs or wiring."""
    try:
        stated = {**checkpoint["config"]["data"]["audio"], **checkpoint["config"]["model"]["paras"]}
    except (LookupError, TypeError):
        return
    expected = {"frame_length": FRAME_MS, "frame_shift": STEP_MS, "cmvn": True, "residual": True}
    for name, value in expected.items():
        if stated.get(name, value) != value:
            raise ValueError(f"it was trained with {name} = {stated[name]}, not {value}")
