"""Times the way from WAV files to features, on synthetic audio, and prints Markdown tables."""

import functools
import os
import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import soundfile
import torch
import typer
from llvmlite.binding import get_host_cpu_name
from torch import Tensor
from torch.utils.data import DataLoader
from torchaudio.functional import add_noise
from torchaudio.transforms import AmplitudeToDB, MelSpectrogram, Resample

import fedaudio
from fedaudio import SAMPLE_RATE, audio
from fedaudio.data.extraction import Extraction
from fedaudio.data.survey import survey
from fedaudio.inference import LooseFiles
from fedaudio.workers import KEEP_FREED_MEMORY, Workers
from fedaudio_builtin.features import Apc, Joined, Mel, Mfcc, Pitch, Pretrained, apc
from fedaudio_builtin.noise.awgn import WhiteNoise

from .timing import compared, cpu, table, wall

BATCH = 32


class Format(NamedTuple):
    name: str
    rate: int
    channels: int
    seconds: int
    small: int
    large: int
    """How many files each input has."""


# As in Speech Commands, and in most of UrbanSound8K.
MONO = Format("16 kHz mono", 16_000, 1, seconds=1, small=256, large=8192)
STEREO = Format("44.1 kHz stereo", 44_100, 2, seconds=4, small=64, large=1024)


def main(
    passes: Annotated[int, typer.Option(min=1, help="How often the contenders take turns.")] = 3,
    cores: Annotated[int | None, typer.Option(min=1, help="By default, all.")] = None,
) -> None:
    """Time features from WAV files against a torchaudio DataLoader, then each stage and each kind."""
    workers = Workers(cores)
    packages = ", ".join(f"{name} {version(name)}" for name in ("torch", "torchaudio", "librosa"))
    print(f"{workers.count} cores of a {get_host_cpu_name()} CPU; {packages}. Synthetic 16-bit audio.")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        print(start_up(workers))
        print(cold_table(folder, workers, passes))
        with workers.pool() as pool:  # A worker has one thread, and the allocator's settings of a real run.
            print(pool.submit(stage_table, folder).result())
            print(pool.submit(kind_table, folder).result())


def start_up(workers: Workers) -> str:
    def ours() -> None:
        with workers.pool() as pool:
            list(pool.map(abs, range(workers.count)))

    theirs = DataLoader(Loaded(), batch_sampler=[], num_workers=workers.count)
    return (
        f"\nStarting the workers is left out below. It takes FedAudio {wall(ours):.1f} s, once for a command "
        f"and its training, and a DataLoader {wall(lambda: list(theirs)):.2f} s."
    )


def cold_table(folder: Path, workers: Workers, passes: int) -> str:
    os.environ.update(KEEP_FREED_MEMORY)  # It helps the DataLoader too, whose workers are spawned to get it.
    batches: list[list[Path]] = []
    loader = DataLoader(
        Loaded(),
        batch_sampler=batches,
        collate_fn=torch.cat,
        num_workers=workers.count,
        persistent_workers=True,
        multiprocessing_context="spawn",
    )

    def theirs(paths: list[Path]) -> None:
        batches[:] = [paths[start : start + BATCH] for start in range(0, len(paths), BATCH)]
        for _ in loader:  # It keeps nothing, while FedAudio also checks, fingerprints and stores.
            pass

    rows = []
    for shape in (MONO, STEREO):
        paths = [write(folder / f"{shape.rate}-{i}.wav", shape, shape.seconds, i) for i in range(shape.large)]
        for count in (shape.small, shape.large):
            some = paths[:count]
            turns = []
            for _ in range(passes + (count == shape.small)):
                with tempfile.TemporaryDirectory(dir=folder) as cache:
                    os.environ["FEDAUDIO_CACHE"] = cache
                    turns.append((wall(cold_features, some, workers), wall(theirs, some)))
            # The spare first pass warms both sides up.
            own, peer = map(statistics.median, zip(*turns[-passes:], strict=True))
            rows.append(compared(f"{count:,} files of {shape.seconds} s, {shape.name}", own, peer))
    return table(["Log-mel from WAV files, cold", "FedAudio, ms", "DataLoader, ms", "Speed-up"], rows)


def cold_features(paths: Sequence[Path], workers: Workers) -> np.ndarray:
    """What a first run does: check and fingerprint every file, then extract into the cache."""
    clips = [fedaudio.Clip(path.name, 0, path) for path in paths]
    corpus = fedaudio.Corpus(clips, ["noise"], {1: fedaudio.Fold([0], range(1, len(clips)))})
    extraction = Extraction(LooseFiles(), Mel(), {}, 0)
    key = extraction.key(survey(LooseFiles(), corpus, workers).fingerprint)
    return extraction.cached(key, clips, workers, set()).frames


class Loaded(torch.utils.data.Dataset):
    """The usual way to the same log-mel features. An item's key is its path."""

    def __init__(self) -> None:
        self.mel = MelSpectrogram(
            SAMPLE_RATE, 1024, hop_length=160, n_mels=128, window_fn=torch.hamming_window
        )
        self.decibels = AmplitudeToDB()

    def __getitem__(self, path: Path) -> Tensor:
        return self.log_mel(plain_read(path))

    def log_mel(self, waveform: Tensor) -> Tensor:
        return self.decibels(self.mel(waveform)).T


def plain_read(path: Path) -> Tensor:
    samples, rate = soundfile.read(path, dtype="float32")
    mono = torch.from_numpy(samples)
    return plain_resampler(rate)(mono.mean(dim=1) if mono.ndim == 2 else mono)


@functools.cache
def plain_resampler(rate: int) -> Resample:
    return Resample(rate, SAMPLE_RATE)


def stage_table(folder: Path) -> str:
    rows = [
        compared(f"{name}, {seconds} s", cpu(ours), cpu(theirs), digits=3)
        for seconds in (1, 60)
        for name, ours, theirs in stages(folder, seconds)
    ]
    return table(["Stage, on one clip and one core", "FedAudio, ms", "Plain, ms", "Speed-up"], rows)


def stages(folder: Path, seconds: int) -> Iterator[tuple[str, Callable[[], object], Callable[[], object]]]:
    """Each stage's name, FedAudio's way and the plain way."""
    mono = write(folder / "mono.wav", MONO, seconds)
    stereo = write(folder / "stereo.wav", STEREO._replace(rate=SAMPLE_RATE), seconds)
    fast, waveform = torch.randn(STEREO.rate * seconds), fedaudio.read_audio(mono)
    noise, rng, mel, plain = WhiteNoise(snr_db=10), np.random.default_rng(0), Mel(), Loaded()
    yield "Decoding, mono", lambda: fedaudio.read_audio(mono), lambda: plain_read(mono)
    yield "Decoding, stereo", lambda: fedaudio.read_audio(stereo), lambda: plain_read(stereo)
    yield (
        "Resampling from 44.1 kHz",
        lambda: audio.resample(fast, STEREO.rate),
        lambda: plain_resampler(STEREO.rate)(fast),
    )
    yield (
        "White noise",
        lambda: noise.corrupt_audio(waveform, rng),
        lambda: add_noise(waveform, torch.randn_like(waveform), torch.tensor(10.0)),
    )
    yield "Log-mel", lambda: mel.extract([waveform]), lambda: plain.log_mel(waveform)


def kind_table(folder: Path) -> str:
    clips = {seconds: 0.1 * torch.randn(seconds * SAMPLE_RATE) for seconds in (1, 10)}
    rows = [
        [name, *(f"{s / cpu(functools.partial(kind.extract, [clip])):,.0f}×" for s, clip in clips.items())]
        for name, kind in kinds(folder)
    ]
    note = (
        "" if find_spec("transformers") else "\n\ntransformers is not installed, so `pretrained` is skipped."
    )
    return table(["Times real time, on one core", "Clips of 1 s", "Clips of 10 s"], rows) + note


def kinds(folder: Path) -> Iterator[tuple[str, fedaudio.Features]]:
    """Encoders have their published shapes and random weights, so that nothing is downloaded."""
    yield "`mel`", Mel()
    yield "`mfcc`", Mfcc()
    yield "`pitch`", Pitch()
    yield "`joined`: `mfcc` and `pitch`", Joined(parts={"mfcc": Mfcc(), "pitch": Pitch()})
    torch.save({"model": apc.Encoder().state_dict()}, folder / "apc.ckpt")
    yield "`apc`", Apc(checkpoint=folder / "apc.ckpt")
    if not find_spec("transformers"):
        return
    import transformers as hf

    hf.logging.disable_progress_bar()
    base = hf.WhisperConfig(d_model=512, encoder_layers=6, encoder_attention_heads=8, encoder_ffn_dim=2048)
    base.decoder_layers = 0
    hf.WhisperModel(base).save_pretrained(folder / "whisper")
    hf.WhisperFeatureExtractor().save_pretrained(folder / "whisper")
    yield "`pretrained`: Whisper base", Pretrained(folder=folder / "whisper")
    hf.Wav2Vec2Model(hf.Wav2Vec2Config()).save_pretrained(folder / "wav2vec2")
    hf.Wav2Vec2FeatureExtractor().save_pretrained(folder / "wav2vec2")
    for layer in (6, 12):
        yield (
            f"`pretrained`: wav2vec 2.0 base, layer {layer}",
            Pretrained(folder=folder / "wav2vec2", layer=layer),
        )


def write(path: Path, shape: Format, seconds: int, seed: int = 0) -> Path:
    size = (shape.rate * seconds, shape.channels)
    samples = np.random.default_rng(seed).integers(-8192, 8192, size, np.int16)
    soundfile.write(path, samples, shape.rate)
    return path


if __name__ == "__main__":
    typer.run(main)
