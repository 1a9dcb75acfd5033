"""Audio files in, mono 16 kHz waveforms out."""

import functools
import re
from fractions import Fraction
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
_OGG_UNFINISHED = re.compile(r"Junk after the last page|lacks an end-of-stream")
_MP3_LENGTH_TAG = re.compile(rb"(?:Xing|Info)\0\0\0")  # Without one, an MP3's length is an estimate.


def read_audio(path: Path, span: tuple[float, float] | None = None) -> Tensor:
    """The file, or `span` seconds of it, as float32 samples. Raises UserError naming a bad file."""
    try:
        with path.open("rb") as raw:
            head = raw.read(4096)
        if not head:
            raise UserError(f"{path}: an empty file")
        if head.startswith(b"version https://git-lfs."):
            raise UserError(f"{path}: a Git LFS pointer, not audio. Run `git lfs pull` in that repository")
        with soundfile.SoundFile(path) as file:
            if _is_truncated(file):
                raise UserError(f"{path}: cut off before its end")
            rate = file.samplerate
            first, last = _frame_range(path, file, span)
            if first:
                file.seek(first)
            samples = file.read(last - first, dtype="float32", always_2d=True)
            if len(samples) < last - first and file.format == "MP3" and _MP3_LENGTH_TAG.search(head):
                raise UserError(f"{path}: cut off before its end")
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


def _frame_range(path: Path, file: soundfile.SoundFile, span: tuple[float, float] | None) -> tuple[int, int]:
    if not span:
        return 0, file.frames
    first, last = (round(second * file.samplerate) for second in span)
    last = min(last, file.frames)  # Annotations often overshoot the end a little.
    if not 0 <= first < last:
        seconds = file.frames / file.samplerate
        raise UserError(f"{path}: lasts {seconds:g} s, so it has no span from {span[0]:g} to {span[1]:g} s")
    return first, last


def _is_truncated(file: soundfile.SoundFile) -> bool:
    if file.format == "OGG":
        return bool(_OGG_UNFINISHED.search(file.extra_info))
    shortfall = _SHORTFALL.search(file.extra_info)
    if not shortfall:
        return False
    declared, present = map(int, shortfall.groups())
    # Some editors count the header in with the samples; that is no loss.
    return present + 64 < declared < _LENGTH_UNKNOWN


@functools.cache
def _resampler(rate: int) -> Resample:
    # The filter's size is the product of the ratio's terms: gigabytes for a rate such as 44,101 Hz.
    # Rounding the ratio is exact for the usual rates, and within 0.1% for the others from 8 kHz up.
    ratio = Fraction(rate, SAMPLE_RATE).limit_denominator(1000)
    return Resample(ratio.numerator, ratio.denominator)
