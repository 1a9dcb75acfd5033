"""Every extension point. Each hook returns the names that a TOML file can use, with their classes."""

from collections.abc import Mapping

import pluggy

from fedaudio.components.aggregator import Aggregator
from fedaudio.components.algorithm import Algorithm
from fedaudio.components.dataset import Dataset
from fedaudio.components.features import Features
from fedaudio.components.loss import Loss
from fedaudio.components.model import Model
from fedaudio.components.noise import Noise
from fedaudio.components.partitioner import Partitioner
from fedaudio.components.tracker import Tracker

hookspec = pluggy.HookspecMarker("fedaudio")
hookimpl = pluggy.HookimplMarker("fedaudio")


@hookspec
def fedaudio_datasets() -> Mapping[str, type[Dataset]]:
    """Chosen in `[dataset]`."""


@hookspec
def fedaudio_partitioners() -> Mapping[str, type[Partitioner]]:
    """Chosen in `[partitioner]`."""


@hookspec
def fedaudio_noise_models() -> Mapping[str, type[Noise]]:
    """Chosen in `[noise.NAME]`."""


@hookspec
def fedaudio_features() -> Mapping[str, type[Features]]:
    """Chosen in `[features]`."""


@hookspec
def fedaudio_models() -> Mapping[str, type[Model]]:
    """Chosen in `[model]`."""


@hookspec
def fedaudio_losses() -> Mapping[str, type[Loss]]:
    """Chosen in `[loss]`."""


@hookspec
def fedaudio_aggregators() -> Mapping[str, type[Aggregator]]:
    """Chosen in `[aggregator]`."""


@hookspec
def fedaudio_algorithms() -> Mapping[str, type[Algorithm]]:
    """Chosen in `[algorithm]`."""


@hookspec
def fedaudio_trackers() -> Mapping[str, type[Tracker]]:
    """Chosen in `[trackers.NAME]`."""
