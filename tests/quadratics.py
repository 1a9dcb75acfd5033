"""Three clients with different quadratic losses, on which every update rule can be worked in numpy."""

from dataclasses import replace

import numpy as np
import torch
from torch import nn

import fedaudio
from tests.support import model_of, random_data, running

CURVATURE = np.array([[1.0, 3.0, 0.5], [4.0, 0.5, 1.0], [0.5, 1.0, 3.0]])
CENTRE = np.array([[1.0, -2.0, 0.0], [-1.0, 3.0, 2.0], [4.0, 1.0, -3.0]])
OPTIMUM = (CURVATURE * CENTRE).sum(axis=0) / CURVATURE.sum(axis=0)
START, LR = np.array([0.5, -0.5, 1.0]), 0.1
UNEQUAL = (2, 3, 5)


class Point(nn.Module):
    def __init__(self):
        super().__init__()
        self.w = nn.Parameter(torch.tensor(START).float())

    def forward(self, features, lengths):
        return self.w.expand(len(features), -1)


class Bowls(fedaudio.Loss):
    def per_example(self, logits, labels):
        curvature, centre = (torch.tensor(table).to(logits)[labels] for table in (CURVATURE, CENTRE))
        return (curvature * (logits - centre) ** 2).sum(dim=1) / 2


def gradient(client, w):
    return CURVATURE[client] * (w - CENTRE[client])


def descend(client, w, steps, extra=lambda y: 0, momentum=0):
    """The client's model after SGD from `w`, with `extra(y)` added to each gradient."""
    velocity = 0
    for _ in range(steps):
        velocity = momentum * velocity + gradient(client, w) + extra(w)
        w = w - LR * velocity
    return w


def federation_of(settings, sizes=UNEQUAL, faults=None, **others):
    """Client i has only label i, and takes a step for each example."""
    data = replace(random_data(sizes, longest=3), labels=np.repeat(np.arange(3), sizes))
    base = {"client.lr": LR, "client.batch_size": 1, "federation.eval_every": 1000, "federation.rounds": 1000}
    model = model_of(lambda width, classes: Point())
    data = replace(data, faults=faults or data.faults)
    return running(base | settings, data, model=model, loss=Bowls(), **others)


def path(rounds, algorithm, settings=None, sizes=UNEQUAL, **others):
    """The global model after each round, and the rounds' cohorts."""
    points, cohorts = [], []
    with federation_of({"algorithm": algorithm} | (settings or {}), sizes, **others) as orchestrator:
        federation, train = orchestrator.federation, orchestrator.federation.train
        federation.train = lambda clients, **given: cohorts.append(clients) or train(clients, **given)
        for number in range(1, rounds + 1):
            orchestrator.run_round(number)
            points.append(federation.weights.parameters.cpu().numpy())
    return np.array(points), cohorts
