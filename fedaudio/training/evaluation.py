"""Scores from logits."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torchmetrics.functional.classification import multiclass_accuracy, multiclass_f1_score


def score(logits: Tensor, clip_of_example: Tensor, clip_labels: Tensor) -> dict[str, float]:
    """Loss, accuracy and macro-F1 over clips. A clip's prediction is the mean of its segments' softmax."""
    clips, classes = len(clip_labels), logits.shape[1]
    sums = torch.zeros(clips, classes, dtype=torch.float64)
    sums.index_add_(0, clip_of_example, logits.double().softmax(dim=1))
    probabilities = sums / clip_of_example.bincount(minlength=clips)[:, None]
    predicted = probabilities.argmax(dim=1)
    log_probabilities = probabilities.clamp(min=torch.finfo(torch.float64).tiny).log()
    return {
        "loss": float(F.nll_loss(log_probabilities, clip_labels)),
        # torchmetrics' defaults are the other way round.
        "accuracy": float(multiclass_accuracy(predicted, clip_labels, classes, average="micro")),
        "f1": float(multiclass_f1_score(predicted, clip_labels, classes, average="macro")),
    }
