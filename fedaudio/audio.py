"""Audio files in, mono 16 kHz waveforms out."""

import functools
import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import numpy as np
import soundfile
import torch
from torch import Tensor
from torch.nn.functional import pad
from torchaudio.transforms import Resample

from fedaudio import limits
from fedaudio.errors import UserError

SAMPLE_RATE = 16_000
_SLOWEST, _FASTEST = 1000, 768_000  # Beyond these, a damaged header could ask for gigabytes.

# libsndfile reads a cut-off file without complaint, and only notes the shortfall in its log.
_SHORTFALL = re.compile(r"^\s*(?:data|SSND) : (\d+) \(should be (\d+)\)", re.MULTILINE)
_LENGTH_UNKNOWN = 0x7FFF_0000  # Recorders that write to a pipe declare this many bytes or more.
_OGG_UNFINISHED = re.compile(r"Junk after the last page|lacks an end-of-stream")
_MP3_LENGTH_TAG = re.compile(rb"(?:Xing|Info)\0\0\0")  # Without one, an MP3's length is an estimate.


def read_audio(path: Path | str, span: tuple[float, float] | None = None) -> Tensor:
    """The file, or `span` seconds of it, as float32 samples. Raises UserError naming a bad file."""
    with _opened(Path(path), span) as (file, decode):
        mono, rate = torch.from_numpy(_mixed_down(decode())), file.samplerate
    return mono if rate == SAMPLE_RATE else resample(mono, rate)


def check_audio(path: Path, span: tuple[float, float] | None = None) -> None:
    """Raises what `read_audio` would, with less work."""
    with _opened(path, span) as (file, decode):
        # Any bytes are valid as plain integers, so there the header tells all.
        if not (file.format in ("WAV", "WAVEX") and file.subtype.startswith("PCM_")):
            decode()


@contextmanager
def _opened(
    path: Path, span: tuple[float, float] | None
) -> Iterator[tuple[soundfile.SoundFile, Callable[[], np.ndarray]]]:
    """The file, with its header checked, and a function that decodes the span."""
    try:
        with path.open("rb", buffering=0) as raw:
            head = raw.read(4096)
        if not head:
            raise UserError(f"{path}: an empty file")
        if head.startswith(b"version https://git-lfs."):
            raise UserError(f"{path}: a Git LFS pointer, not audio. Run `git lfs pull` in that repository")
        with soundfile.SoundFile(path) as file:
            if _is_truncated(file):
                raise UserError(f"{path}: cut off before its end")
            if not _SLOWEST <= file.samplerate <= _FASTEST:
                raise UserError(f"{path}: its rate, {file.samplerate:,} Hz, is not from 1 to 768 kHz")
            if not file.frames:
                raise UserError(f"{path}: holds no samples")
            first, last = _frame_range(path, file, span)
            remedy = "Cut it into clips, as a manifest's start and end do"
            limits.CLIP_SECONDS.check((last - first) / file.samplerate, path, remedy)
            yield file, functools.partial(_decode, path, file, head, first, last)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from error
    except soundfile.LibsndfileError as error:
        raise UserError(f"{path}: not readable as audio ({error.error_string.rstrip('.')})") from error


def _decode(path: Path, file: soundfile.SoundFile, head: bytes, first: int, last: int) -> np.ndarray:
    """[frames, channels]. 16-bit samples stay integers, which libsndfile is slow to convert."""
    if first:
        file.seek(first)
    dtype = "int16" if file.subtype == "PCM_16" else "float32"
    samples = file.read(last - first, dtype=dtype, always_2d=True)
    if len(samples) < last - first and file.format == "MP3" and _MP3_LENGTH_TAG.search(head):
        raise UserError(f"{path}: cut off before its end")
    if not len(samples):
        raise UserError(f"{path}: holds no samples")
    if dtype == "float32" and not np.isfinite(samples).all():
        raise UserError(f"{path}: holds NaN or infinite samples")
    return samples


def _mixed_down(samples: np.ndarray) -> np.ndarray:
    # A channel at a time: a mean over so short an axis takes several times as long.
    mono = functools.reduce(np.add, samples.astype(np.float32, copy=False).T)
    mono /= samples.shape[1] * (2**15 if samples.dtype == np.int16 else 1)
    return mono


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


def resample(waveform: Tensor, rate: int) -> Tensor:
    """From `rate` to 16 kHz, as torchaudio's Resample does."""
    # The filter's size is the product of the ratio's terms: gigabytes for a rate such as 44,101 Hz.
    # Rounding the ratio is exact for the usual rates, and within 0.1% for the others from 8 kHz up.
    ratio = Fraction(rate, SAMPLE_RATE).limit_denominator(1000)
    return waveform if ratio == 1 else _resampler(ratio)(waveform)


class _Resampler:
    """torchaudio's filter. Nine tenths of it are zeros, so it is applied in narrow strips."""

    STRIP = 16
    FEWEST_OUTPUTS = 128

    def __init__(self, ratio: Fraction) -> None:
        stock = Resample(ratio.numerator, ratio.denominator)
        kernel, repeats = stock.kernel[:, 0], math.ceil(self.FEWEST_OUTPUTS / ratio.denominator)
        # A row for each output sample of one step, a column for each input sample that the step sees.
        shifts = [i * ratio.numerator for i in range(repeats)]
        matrix = torch.cat([pad(kernel, (shift, shifts[-1] - shift)) for shift in shifts])
        self.ratio, self.lead = ratio, stock.width
        self.seen, self.step = matrix.shape[1], repeats * ratio.numerator
        self.strips = []
        for strip in matrix.split(self.STRIP):
            used = (strip.abs() > 1e-12).any(dim=0).nonzero()
            inputs = slice(int(used[0]), int(used[-1]) + 1)
            self.strips.append((inputs, strip[:, inputs].T.contiguous()))

    def __call__(self, waveform: Tensor) -> Tensor:
        steps = pad(waveform, (self.lead, self.seen)).unfold(0, self.seen, self.step)
        outputs = torch.cat([steps[:, inputs] @ strip for inputs, strip in self.strips], dim=1)
        return outputs.flatten()[: math.ceil(len(waveform) / self.ratio)]


_resampler = functools.cache(_Resampler)
