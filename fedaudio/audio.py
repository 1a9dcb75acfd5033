"""Audio files in, mono 16 kHz waveforms out."""

import functools
import re
from pathlib import Path

import numpy as np
import soundfile
import torch
from torch import Tensor
from torchaudio.transforms import Resample

from fedaudio.errors import UserError

SAMPLE_RATE = 16_000

# libsndfile reads a cut-off file without complaint, and only notes the shortfall in its log.
_SHORTFALL = re.compile(r"^\s*(?:data|SSND) : (\d+) \(should be (\d+)\)", re.MULTILINE)
_LENGTH_UNKNOWN = 0x7FFF_0000  # Recorders that write to a pipe declare this many bytes or more.


def read_audio(path: Path, span: tuple[float, float] | None = None) -> Tensor:
    """The file, or `span` seconds of it, as float32 samples. Raises UserError naming a bad file."""
    try:
        with path.open("rb") as raw:
            if raw.read(24) == b"version https://git-lfs.":
                raise UserError(
                    f"{path}: a Git LFS pointer, not audio. Run `git lfs pull` in that repository"
                )
        with soundfile.SoundFile(path) as file:
            if _is_truncated(file):
                raise UserError(f"{path}: cut off before its end")
            rate = file.samplerate
            first, last = (round(second * rate) for second in span) if span else (0, file.frames)
            if first:
                file.seek(first)
            samples = file.read(last - first, dtype="float32", always_2d=True)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from error
    except soundfile.LibsndfileError as error:
        raise UserError(f"{path}: not readable as audio ({error.error_string.rstrip('.')})") from error
    if not len(samples):
        raise UserError(f"{path}: holds no samples")
    if not np.isfinite(samples).all():
        raise UserError(f"{path}: holds NaN or infinite samples")
    mono = torch.from_numpy(samples).mean(dim=1)
    return mono if rate == SAMPLE_RATE else _resampler(rate)(mono)


def _is_truncated(file: soundfile.SoundFile) -> bool:
    shortfall = _SHORTFALL.search(file.extra_info)
    if not shortfall:
        return False
    declared, present = map(int, shortfall.groups())
    # Some editors count the header in with the samples; that is no loss.
    return present + 64 < declared < _LENGTH_UNKNOWN


@functools.cache
def _resampler(rate: int) -> Resample:
    return Resample(rate, SAMPLE_RATE)
