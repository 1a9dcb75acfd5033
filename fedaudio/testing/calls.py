"""For each kind of plugin: calls like those that a run makes, and the shape that each must give."""

import copy
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.random import Generator, default_rng
from torch import Tensor

from fedaudio.audio import SAMPLE_RATE
from fedaudio.components.aggregator import Aggregator
from fedaudio.components.base import Component
from fedaudio.components.context import within
from fedaudio.components.corpus import Corpus
from fedaudio.components.dataset import Dataset
from fedaudio.components.features import Features
from fedaudio.components.files import data_folder
from fedaudio.components.loss import Loss
from fedaudio.components.model import Model
from fedaudio.components.noise import Noise
from fedaudio.components.partitioner import Partitioner
from fedaudio.randomness import seed_torch
from fedaudio.testing.tiny import CLASSES, Settings, TinyFederation, name_of, planned
from fedaudio.workers import single_threaded

WIDTH = 40
_SECONDS = (0.05, 0.31, 1.0)
_FRAMES = (30, 3, 17, 24)


@dataclass(frozen=True)
class Call:
    method: str
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    expected: str
    fits: Callable[[Any], bool]
    seeds_torch: bool = False
    """Whether a run seeds torch's global generator before it."""
    alone: Callable[[int], tuple[Any, ...]] | None = None
    """The arguments for one row of the batch by itself."""

    def __call__(self, arguments: tuple[Any, ...] | None = None) -> Any:
        """On a copy of its own arguments, unless others are given."""
        if self.seeds_torch:
            seed_torch(0)
        with single_threaded():
            return self.function(*(copy.deepcopy(self.arguments) if arguments is None else arguments))


@functools.singledispatch
def calls(plugin: Component, settings: Settings) -> Iterator[Call]:
    raise TypeError(f"{type(plugin).__name__} is only ever called by a federation.")


@calls.register
def _(plugin: Dataset, settings: Settings) -> Iterator[Call]:
    root = plugin.find(data_folder())
    yield Call("load", plugin.load, (root,), "a fedaudio.Corpus", lambda got: isinstance(got, Corpus))
    clips = plugin.load(root).clips
    for clip in (clips[0], clips[len(clips) // 2], clips[-1]):
        yield Call("read", plugin.read, (clip,), "finite [samples]", _shaped(None))


@calls.register
def _(plugin: Partitioner, settings: Settings) -> Iterator[Call]:
    clips = planned(settings=settings).splits[0].clips("train")

    def fits(got: Any) -> bool:
        return len(got) == len(clips) and all(isinstance(client, Hashable) for client in got)

    yield Call("assign", plugin.assign, (clips, default_rng(0)), "a name or a number for each clip", fits)


@calls.register
def _(plugin: Noise, settings: Settings) -> Iterator[Call]:
    cell, rng = planned(plugin, settings=settings), default_rng(0)
    assert cell.corpus
    model = cell.cell.experiment.noise[name_of(plugin)].for_corpus(cell.corpus)
    model = model.at(model.groups()[0].high)
    for waveform in _waveforms():
        fits = _shaped(None)
        yield Call("corrupt_audio", model.corrupt_audio, (waveform, rng), "finite [samples]", fits, True)
    for count in (200, 1):

        def are_labels(got: Any, count: int = count) -> bool:
            return _shaped(count)(got) and set(np.asarray(got).tolist()) <= set(range(CLASSES))

        arguments = np.arange(count) % CLASSES, CLASSES, rng
        yield Call("corrupt_labels", model.corrupt_labels, arguments, "a class for each label", are_labels)
    yield Call("corrupt_update", model.corrupt_update, (_normal(50), rng), "[parameters]", _shaped(50), True)

    def absences(rng: Generator) -> list[bool]:
        return [model.drops_out(rng) for _ in range(100)]

    yield Call("drops_out", absences, (rng,), "True or False", lambda got: set(got) <= {True, False})


@calls.register
def _(plugin: Features, settings: Settings) -> Iterator[Call]:
    features, waveforms = planned(plugin, settings=settings).cell.experiment.features, _waveforms()

    def fits(got: Sequence[Any]) -> bool:
        return len(got) == len(waveforms) and all(map(_shaped(None, got[0].shape[-1]), got))

    extract, expected = torch.no_grad()(features.extract), "finite [frames, width] for each waveform"
    yield Call(
        "extract", extract, (waveforms,), expected, fits, alone=lambda row: ([waveforms[row].clone()],)
    )


@calls.register
def _(plugin: Model, settings: Settings) -> Iterator[Call]:
    lengths = torch.tensor(_FRAMES)
    features = _normal(len(lengths), max(_FRAMES), WIDTH)
    features[torch.arange(max(_FRAMES)) >= lengths[:, None]] = 0

    @torch.no_grad()
    def logits(features: Tensor, lengths: Tensor) -> Tensor:
        return plugin.build(WIDTH, CLASSES).eval()(features, lengths)

    def alone(row: int) -> tuple[Tensor, Tensor]:
        return features[None, row, : _FRAMES[row]].clone(), lengths[None, row].clone()

    fits = _shaped(len(lengths), CLASSES)
    yield Call(
        "build(...).forward", logits, (features, lengths), "finite [batch, classes]", fits, True, alone
    )


@calls.register
def _(plugin: Loss, settings: Settings) -> Iterator[Call]:
    labels = torch.arange(6) % CLASSES
    for logits in (_normal(6, CLASSES), 200 * _normal(6, CLASSES)):  # A model can be that sure.

        def alone(row: int, logits: Tensor = logits) -> tuple[Tensor, Tensor]:
            return logits[None, row].clone(), labels[None, row].clone()

        yield Call(
            "per_example", plugin.per_example, (logits, labels), "finite [batch]", _shaped(6), True, alone
        )


class _Recorder(Aggregator):
    heard: ClassVar[list[Any]] = []

    def aggregate(self, updates: Tensor, weights: Tensor, rng: Generator) -> Tensor:
        self.heard.append((self.context, updates.clone(), weights.clone()))
        return weights @ updates


@calls.register
def _(plugin: Aggregator, settings: Settings) -> Iterator[Call]:
    for cohort in ({}, {"federation.clients_per_round": 1}):  # The others may all drop out.
        with TinyFederation(_Recorder(), settings={**(settings or {}), **cohort}) as tiny:
            tiny.run(1)
        context, updates, weights = _Recorder.heard.pop()

        def aggregate(*arguments: Any, context: Any = context) -> Tensor:
            with within(copy.deepcopy(context)):
                return plugin.aggregate(*arguments)

        arguments, fits = (updates, weights, default_rng(0)), _shaped(updates.shape[1])
        expected = f"finite [parameters] for {len(updates)} updates"
        yield Call("aggregate", aggregate, arguments, expected, fits, True)


def _shaped(*shape: int | None) -> Callable[[Any], bool]:
    """Whether a tensor or an array is finite and has this shape. None is any size but 0."""

    def fits(got: Any) -> bool:
        if not isinstance(got, Tensor | np.ndarray) or got.ndim != len(shape):
            return False
        sizes = all(size == wanted if wanted else size for size, wanted in zip(got.shape, shape, strict=True))
        return sizes and bool(torch.as_tensor(got).isfinite().all())

    return fits


def _normal(*shape: int) -> Tensor:
    return torch.tensor(default_rng(shape).normal(size=shape), dtype=torch.float32)


def _waveforms() -> list[Tensor]:
    """A tone in noise, at several lengths and levels."""
    counts = [round(seconds * SAMPLE_RATE) for seconds in _SECONDS]
    return [
        (torch.sin(torch.arange(n) * 0.08) + 0.1 * _normal(n)) / (2 + 5 * i) for i, n in enumerate(counts)
    ]
