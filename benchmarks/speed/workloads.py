"""The work that every contender does: random features, in the shapes of the real corpora."""

import functools
import json
import sys
import time
import tomllib
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch

from fedaudio.devices import upload

BATCH, LR, WIDTH, EVAL_EVERY = 16, 0.1, 128, 2
WARM_UP_ROUNDS = 2


@dataclass(frozen=True)
class Shape:
    client_sizes: list[int]
    test_clips: int
    draw_lengths: Callable[[int], np.ndarray]
    classes: int
    cohort: int
    rounds: int


def speech_commands() -> Shape:
    """The real client sizes. Every clip is a full second, which spares the peers any masking."""
    sizes = tomllib.loads(Path(__file__).with_name("speech_commands_clients.toml").read_text())["sizes"]
    clients = [size for size, count in sizes for _ in range(count)]
    return Shape(clients, 11_005, lambda n: np.full(n, 101), classes=35, cohort=106, rounds=6)


def crema_d() -> Shape:
    """Client sizes and clip lengths follow distributions fitted to the corpus's first fold."""
    rng = np.random.default_rng(0)
    clients = rng.normal(52.4, 6.2, 72).round().astype(int).tolist()
    return Shape(clients, 1025, lambda n: rng.lognormal(5.5, 0.19, n).astype(int), 4, cohort=7, rounds=20)


SHAPES = {"speech_commands": speech_commands, "crema_d": crema_d}


def write(shape: Shape, folder: Path, dropout: float = 0.1) -> None:
    """Lays the features out as FedAudio's cache does. Every contender maps the same file."""
    rng = np.random.default_rng(1)
    lengths = shape.draw_lengths(sum(shape.client_sizes) + shape.test_clips)
    with (folder / "frames.f32").open("wb") as frames:
        for length in lengths:
            frames.write(rng.standard_normal((length, WIDTH), np.float32).data)
    np.save(folder / "lengths.npy", lengths)
    np.save(folder / "means.npy", np.zeros((len(lengths), WIDTH), np.float32))
    np.save(folder / "variances.npy", np.ones((len(lengths), WIDTH), np.float32))
    np.save(folder / "labels.npy", rng.integers(shape.classes, size=len(lengths)))
    rounds = range(WARM_UP_ROUNDS + shape.rounds)
    cohorts = [rng.choice(len(shape.client_sizes), shape.cohort, replace=False).tolist() for _ in rounds]
    plan = {"sizes": shape.client_sizes, "classes": shape.classes, "cohorts": cohorts, "dropout": dropout}
    (folder / "plan.json").write_text(json.dumps(plan))


class Workload:
    def __init__(self, folder: Path, device: str = "cpu") -> None:
        self.device = device
        plan = json.loads((folder / "plan.json").read_text())
        self.folder, self.classes, self.dropout = folder, plan["classes"], plan["dropout"]
        self.cohorts: list[list[int]] = plan["cohorts"]
        self.lengths, self.labels = np.load(folder / "lengths.npy"), np.load(folder / "labels.npy")
        *self.clients, self.test = np.split(np.arange(len(self.lengths)), np.cumsum(plan["sizes"]))
        self._starts = np.cumsum(self.lengths) - self.lengths
        self._frames = np.asarray(np.memmap(folder / "frames.f32", np.float32, "r")).reshape(-1, WIDTH)

    def batch(self, ids: np.ndarray) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Padded features, lengths on the host, and labels. The peers are not asked to normalise."""
        if self.device == "cpu":
            return self._from_file(ids)
        ids = ids[np.argsort(-self.lengths[ids], kind="stable")]
        (features, labels), lengths, rows = self._resident, self.lengths[ids], upload(ids, self.device)
        return features[:, : lengths.max()][rows], torch.from_numpy(lengths), labels[rows]

    @functools.cached_property
    def _resident(self) -> tuple[torch.Tensor, torch.Tensor]:
        features = torch.zeros(len(self.lengths), self.lengths.max(), WIDTH, device=self.device)
        for start in range(0, len(features), 1024):
            part = self._from_file(np.arange(len(features))[start : start + 1024])[0]
            features[start : start + 1024, : part.shape[1]] = part
        return features, upload(self.labels, self.device)

    def _from_file(self, ids: np.ndarray) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        lengths = self.lengths[ids]
        features = np.empty((len(ids), lengths.max(), WIDTH), np.float32)
        for row, start, length in zip(features, self._starts[ids], lengths, strict=True):
            row[:length], row[length:] = self._frames[start : start + length], 0
        return torch.from_numpy(features), torch.from_numpy(lengths), torch.from_numpy(self.labels[ids])

    def test_batches(self) -> list[np.ndarray]:
        """Sorted by length, so that there is little padding."""
        ids = self.test[np.argsort(self.lengths[self.test])]
        size = 64 if self.device == "cpu" else 1024
        return [ids[start : start + size] for start in range(0, len(ids), size)]


@dataclass
class Timing:
    """Seconds for each round's training and for each evaluation, and the last test loss."""

    train: list[float]
    test: list[float]
    loss: float = float("nan")


class Stopwatch:
    def __init__(self) -> None:
        self._timing, self._rounds, self._mark = Timing([], []), 0, time.perf_counter()

    def trained(self) -> bool:
        """Ends a round's training. Returns whether an evaluation is due."""
        self._rounds += 1
        self._lap(self._timing.train)
        return self._rounds % EVAL_EVERY == 0

    def tested(self, loss: float) -> None:
        self._timing.loss = loss
        self._lap(self._timing.test)

    def save(self, workload: Workload) -> None:
        (workload.folder / "timing.json").write_text(json.dumps(asdict(self._timing)))

    def _lap(self, laps: list[float]) -> None:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        before, self._mark = self._mark, time.perf_counter()
        if self._rounds > WARM_UP_ROUNDS:
            laps.append(self._mark - before)


def from_command_line() -> tuple[Workload, int]:
    """The workload, and how many cores to use."""
    torch.backends.cuda.matmul.allow_tf32 = True  # As it is in cuDNN.
    return Workload(Path(sys.argv[1]), sys.argv[3]), int(sys.argv[2])
