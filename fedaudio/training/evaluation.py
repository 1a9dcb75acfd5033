"""Scores from logits."""

import numpy as np
import torch
from torch import Tensor
from torchmetrics.functional.classification import multiclass_accuracy, multiclass_f1_score

from fedaudio.devices import upload


def clip_probabilities(logits: Tensor, clip_of_example: np.ndarray) -> Tensor:
    """The mean of the softmax of each clip's segments."""
    probabilities, counts = logits.double().softmax(dim=1), np.bincount(clip_of_example)
    if len(counts) == len(logits):  # No clip was cut.
        return probabilities
    sums = probabilities.new_zeros(len(counts), logits.shape[1])
    sums.index_add_(0, upload(clip_of_example, logits.device), probabilities)
    return sums / upload(counts, logits.device)[:, None]


def score(probabilities: Tensor, labels: np.ndarray) -> tuple[dict[str, float], np.ndarray]:
    """Loss, accuracy and macro-F1, and the predicted classes."""
    right = probabilities.gather(1, upload(labels, probabilities.device)[:, None])
    loss = -right.clamp(min=torch.finfo(torch.float64).tiny).log().mean()
    # One number a clip is counted sooner here than the many small steps could be sent to a GPU.
    predicted, target = probabilities.argmax(dim=1).cpu(), torch.from_numpy(labels)
    counted = predicted, target, probabilities.shape[1]
    # torchmetrics' default averages are the other way round.
    accuracy = multiclass_accuracy(*counted, average="micro", validate_args=False)
    f1 = multiclass_f1_score(*counted, average="macro", validate_args=False)
    return {"loss": float(loss), "accuracy": float(accuracy), "f1": float(f1)}, predicted.numpy()
