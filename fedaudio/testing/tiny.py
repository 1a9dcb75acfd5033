"""A real federation, on so little generated audio that a round takes milliseconds."""

from collections.abc import Iterator, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from fedaudio import registry
from fedaudio.audio import SAMPLE_RATE
from fedaudio.components.base import Component, identity, source_digest
from fedaudio.components.corpus import Clip, Corpus, Fold
from fedaudio.components.dataset import Dataset
from fedaudio.components.files import data_folder
from fedaudio.components.model import Model
from fedaudio.data.survey import fingerprint_files
from fedaudio.engines.choice import EngineChoice
from fedaudio.experiment.draft import flattened
from fedaudio.experiment.table import load_table
from fedaudio.hookspecs import hookimpl
from fedaudio.orchestrator import isolated, orchestrate
from fedaudio.randomness import keyed_rng
from fedaudio.storage import digest
from fedaudio.sweep.plan import PlannedCell, plan
from fedaudio.training.layers import MaskedMean
from fedaudio.workers import Workers

Settings = Mapping[str, Any] | None

CLASSES = 3
_CLIPS_BY_SPEAKER = (12, 7, 16, 9, 12, 14, 8, 11, 15, 15)  # The last two are the test speakers.
_SETTINGS: dict[str, dict[str, Any]] = {
    "client": {"batch_size": 5},
    "federation": {"rounds": 4, "clients_per_round": 6, "eval_every": 1},
    "trackers": {"wandb": False},
}


class Beeps(Dataset):
    """A beep of one of three pitches, in faint noise."""

    synthetic: ClassVar[bool] = True

    def load(self, root: Path) -> Corpus:
        clips = [
            Clip(f"{speaker}-{take}", take % CLASSES, None, str(speaker), columns={"site": str(speaker % 4)})
            for speaker, takes in enumerate(_CLIPS_BY_SPEAKER)
            for take in range(takes)
        ]
        train, test = np.split(np.arange(len(clips)), [sum(_CLIPS_BY_SPEAKER[:-2])])
        return Corpus(clips, ["low", "middle", "high"], {1: Fold(train.tolist(), test.tolist())})

    def read(self, clip: Clip) -> Tensor:
        rng = keyed_rng(0, clip.id)
        time = np.arange(rng.integers(SAMPLE_RATE // 8, SAMPLE_RATE // 4)) / SAMPLE_RATE
        beep = np.sin(2 * np.pi * 500 * 3**clip.label * time) * (abs(time - 0.06) < 0.02)
        return torch.tensor(0.3 * beep + rng.normal(0, 0.003, len(time)), dtype=torch.float32)


class _Network(nn.Module):
    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        # Smooth, so that no near tie can set two engines apart.
        self.frames = nn.Sequential(nn.Linear(width, 16), nn.GELU())
        self.mean, self.head = MaskedMean(), nn.Linear(16, classes)

    def forward(self, features: Tensor, lengths: Tensor) -> Tensor:
        return self.head(self.mean(self.frames(features), lengths))


class Small(Model):
    """One hidden layer, averaged over time."""

    def build(self, width: int, classes: int) -> nn.Module:
        return _Network(width, classes)


class TinyFederation:
    """Eight clients and three classes, with these plugins. `settings` are dotted keys, as for `--set`.

    Use it in a `with` block.
    """

    def __init__(
        self, *plugins: Component, settings: Settings = None, engine: str = "reference", seed: int = 0
    ) -> None:
        cell = planned(*plugins, settings={**(settings or {}), "seeds": [seed]})
        self.experiment, split = cell.cell.experiment, cell.splits[0]
        dataset = self.experiment.dataset
        contents = digest(source_digest(type(dataset)), identity(dataset), fingerprint_files(cell.weights))
        with isolated():
            data = split.load(contents, _InProcess())
        self.true_labels = np.array([clip.label for clip in split.clips("train")])[data.train.clips]
        """Of each training example. `federation.labels` has them as the clients do."""
        self.round = 0
        """How many have been run."""
        with ExitStack() as stack:
            choice = stack.enter_context(closing(EngineChoice(engine, "cpu", workers=2)))
            self._orchestrator = stack.enter_context(orchestrate(self.experiment, data, seed, choice))
            self._stack = stack.pop_all()
        self.federation = self._orchestrator.federation

    def run(self, rounds: int | None = None) -> list[dict[str, float]]:
        """The next rounds, or all that are left. Gives what each would add to metrics.jsonl."""
        lines = []
        for _ in range(self.experiment.federation.rounds - self.round if rounds is None else rounds):
            self.round += 1
            lines.append({"round": self.round, **self._orchestrator.run_round(self.round)})
        return lines

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()


def kind_of(cls: type) -> str:
    for kind, known in registry.KINDS.items():
        if issubclass(cls, known.base):
            return kind
    raise TypeError(f"{cls.__name__} is no kind of plugin.")


def name_of(plugin: Component) -> str:
    """In the tiny experiment."""
    return f"tested_{type(plugin).__name__}"


def planned(*plugins: Component, settings: Settings = None) -> PlannedCell:
    """The plugins as a run would have them: read from their options, and with their files found."""
    with tiny_experiment(*plugins) as experiment:
        (cell,) = plan(load_table(experiment, flattened(settings or {})), data_folder())
    if cell.problems:
        raise cell.problems[0]
    return cell


@contextmanager
def tiny_experiment(*plugins: Component) -> Iterator[dict[str, Any]]:
    """The keys of its file. The names in it are registered for the length of the block."""
    experiment: dict[str, Any] = {table: dict(keys) for table, keys in _SETTINGS.items()}
    classes: dict[str, dict[str, type]] = {}
    for plugin in (Beeps(), Small(), *plugins):
        kind, name = kind_of(type(plugin)), name_of(plugin)
        classes.setdefault(kind, {})[name] = type(plugin)
        options = plugin.model_dump(mode="json", exclude_none=True, exclude_unset=True)
        if kind in ("noise", "trackers"):
            experiment.setdefault(kind, {})[name] = options
        else:
            experiment[kind] = {"name": name, **options}
    hooks = {registry.KINDS[kind].hook: hookimpl(_returning(named)) for kind, named in classes.items()}
    registry.register(type("Hooks", (), hooks), "under test")
    try:
        yield experiment
    finally:
        registry.unregister("under test")


def _returning(value: object) -> Any:
    return lambda: value


class _InProcess(Workers):
    """Starting a worker takes far longer than these few features do."""

    def __init__(self) -> None:
        self.count = 1

    @contextmanager
    def pool(self) -> Iterator[Executor]:
        with ThreadPoolExecutor(1) as executor:
            yield executor
