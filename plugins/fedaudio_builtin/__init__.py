"""The built-in plugins. They arrive by entry point and use the public API alone, as anyone else's do."""

from fedaudio_builtin.aggregators import fedaudio_aggregators as fedaudio_aggregators
from fedaudio_builtin.algorithms import fedaudio_algorithms as fedaudio_algorithms
from fedaudio_builtin.datasets import fedaudio_datasets as fedaudio_datasets
from fedaudio_builtin.features import fedaudio_features as fedaudio_features
from fedaudio_builtin.losses import fedaudio_losses as fedaudio_losses
from fedaudio_builtin.models import fedaudio_models as fedaudio_models
from fedaudio_builtin.noise import fedaudio_noise_models as fedaudio_noise_models
from fedaudio_builtin.partitioners import fedaudio_partitioners as fedaudio_partitioners
from fedaudio_builtin.trackers import fedaudio_trackers as fedaudio_trackers
