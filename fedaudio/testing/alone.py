"""Checks that call a plugin's methods directly."""

import copy
import dataclasses
from collections.abc import Mapping
from typing import Any

import cloudpickle
import numpy as np
import torch
from torch import Tensor

from fedaudio.audio import SAMPLE_RATE
from fedaudio.components.base import Component, identity
from fedaudio.components.features import Features
from fedaudio.experiment.table import load_table
from fedaudio.testing.calls import calls
from fedaudio.testing.tiny import Settings, kind_of, name_of, tiny_experiment

_TOLERANCE = 1e-3


def options(plugin: Component, settings: Settings = None) -> None:
    """Its options come back the same from a run's config.toml, and it can be sent to a worker."""
    name, kind = type(plugin).__name__, kind_of(type(plugin))
    with tiny_experiment(plugin) as experiment:
        config = load_table(experiment, settings).cells[0].experiment.settings()
        read = getattr(load_table(config).cells[0].experiment, kind)
    read = read[name_of(plugin)] if isinstance(read, Mapping) else read
    assert identity(read) == identity(plugin), f"{plugin!r} comes back from config.toml as {read!r}."
    try:
        cloudpickle.dumps(plugin)
    except Exception as error:
        raise AssertionError(f"{name} cannot be sent to a worker: {error}") from error


def shapes(plugin: Component, settings: Settings = None) -> None:
    """What it gives is finite, and has the shape that a run needs."""
    for call in calls(plugin, settings):
        got = call()
        assert call.fits(got), f"{type(plugin).__name__}.{call.method} must give {call.expected}: {got!r}"


def determinism(plugin: Component, settings: Settings = None) -> None:
    """The same arguments give the same bits."""
    for call in calls(plugin, settings):
        assert same(copy.deepcopy(call()), call()), (
            f"{type(plugin).__name__}.{call.method} gave two results for the same arguments. "
            "Draw from the `rng` that it is given, and keep nothing from call to call."
        )


def inputs_unchanged(plugin: Component, settings: Settings = None) -> None:
    """It leaves its arguments as they were: the caller goes on using them."""
    for call in calls(plugin, settings):
        call(arguments := copy.deepcopy(call.arguments))
        assert same(arguments, call.arguments), f"{type(plugin).__name__}.{call.method} changed its input."


def batch_independence(plugin: Component, settings: Settings = None) -> None:
    """A row's result depends neither on the rest of its batch nor on its padding."""
    for call in calls(plugin, settings):
        assert call.alone
        for row, together in enumerate(map(torch.as_tensor, call())):
            alone = torch.as_tensor(call(call.alone(row))[0])
            close = alone.shape == together.shape and (alone - together).norm() <= _TOLERANCE * alone.norm()
            assert close, f"{type(plugin).__name__}.{call.method} gives row {row} another result by itself."


def frame_rate(plugin: Features, settings: Settings = None) -> None:
    """`frames_per_second` is true, since segments are cut by it."""
    for call in calls(plugin, settings):
        (*_, short, long), (*_, few, many) = call.arguments[0], call()
        frames, rate = len(many) - len(few), plugin.frames_per_second
        seconds = (len(long) - len(short)) / SAMPLE_RATE
        assert abs(frames - rate * seconds) <= 2, (
            f"{type(plugin).__name__} gives about {frames / seconds:.0f} frames a second, "
            f"but its frames_per_second is {rate}."
        )


def same(one: Any, other: Any) -> bool:
    """Equal throughout. Generators are not compared: they are there to be used up."""
    if dataclasses.is_dataclass(one) and type(one) is type(other):
        return one is other or all(
            same(getattr(one, field.name), getattr(other, field.name)) for field in dataclasses.fields(one)
        )
    if isinstance(one, Mapping):
        return list(one) == list(other) and all(same(one[key], other[key]) for key in one)
    if isinstance(one, list | tuple):
        return len(one) == len(other) and all(map(same, one, other))
    if isinstance(one, Tensor):
        one, other = one.detach().numpy(), other.detach().numpy()
    if isinstance(one, np.ndarray | float):
        return np.array_equal(one, other, equal_nan=np.asarray(one).dtype.kind == "f")
    return isinstance(one, np.random.Generator) or bool(one == other)
