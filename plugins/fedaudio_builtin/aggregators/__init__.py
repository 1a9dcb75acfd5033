import fedaudio
from fedaudio_builtin.aggregators.geometric_median import GeometricMedian
from fedaudio_builtin.aggregators.mean import Mean
from fedaudio_builtin.aggregators.median import Median
from fedaudio_builtin.aggregators.multi_krum import MultiKrum
from fedaudio_builtin.aggregators.private_mean import PrivateMean
from fedaudio_builtin.aggregators.trimmed_mean import TrimmedMean


@fedaudio.hookimpl
def fedaudio_aggregators() -> dict[str, type[fedaudio.Aggregator]]:
    return {
        "mean": Mean,
        "median": Median,
        "trimmed_mean": TrimmedMean,
        "multi_krum": MultiKrum,
        "geometric_median": GeometricMedian,
        "private_mean": PrivateMean,
    }
