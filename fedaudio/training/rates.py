"""How hard clients step: the rate over the rounds, and each example's factor in the loss."""

import math

import numpy as np

from fedaudio.experiment.schema import ClientSettings


def scheduled(settings: ClientSettings, round: int, rounds: int) -> ClientSettings:
    """The rate rises to `lr` over the warm-up, then falls to `final_lr_share` of it in the last round."""
    peak, last = max(settings.warmup_rounds, 1), settings.final_lr_share
    done = min((round - peak) / max(rounds - peak, 1), 1)
    if round < peak:
        share = round / peak
    elif settings.lr_schedule == "linear":
        share = last + (1 - last) * (1 - done)
    elif settings.lr_schedule == "cosine":
        share = last + (1 - last) * (1 + math.cos(math.pi * done)) / 2
    elif settings.lr_schedule == "exponential":
        share = last**done
    else:
        return settings
    return settings.model_copy(update={"lr": settings.lr * share})


def step_length(settings: ClientSettings, steps: int) -> float:
    """How far SGD would move under a constant gradient of 1: the rate times the steps, plus momentum."""
    momentum = settings.momentum
    return settings.lr * (steps - momentum * (1 - momentum**steps) / (1 - momentum)) / (1 - momentum)


def importance(settings: ClientSettings, labels: np.ndarray) -> np.ndarray | None:
    """Factors that average 1 and give each class among these labels the same total."""
    if not settings.balance_classes:
        return None
    counts = np.bincount(labels)
    return len(labels) / (np.count_nonzero(counts) * counts[labels])
