import fedaudio
from fedaudio_builtin.losses.cross_entropy import CrossEntropy
from fedaudio_builtin.losses.generalized_cross_entropy import GeneralizedCrossEntropy
from fedaudio_builtin.losses.label_smoothing import LabelSmoothing
from fedaudio_builtin.losses.symmetric_cross_entropy import SymmetricCrossEntropy


@fedaudio.hookimpl
def fedaudio_losses() -> dict[str, type[fedaudio.Loss]]:
    return {
        "cross_entropy": CrossEntropy,
        "label_smoothing": LabelSmoothing,
        "generalized_cross_entropy": GeneralizedCrossEntropy,
        "symmetric_cross_entropy": SymmetricCrossEntropy,
    }
