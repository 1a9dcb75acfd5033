"""Composes an experiment's plugins into a federation, and takes it through its rounds."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from fedaudio.components.context import RoundContext, within
from fedaudio.data.split import FederatedData
from fedaudio.engines.base import Engine
from fedaudio.engines.choice import EngineChoice
from fedaudio.errors import UserError
from fedaudio.experiment.schema import Experiment
from fedaudio.federation import Federation
from fedaudio.randomness import keyed_seed
from fedaudio.training.evaluation import score
from fedaudio.training.module import Classifier
from fedaudio.workers import single_threaded


class Diverged(Exception):
    """Training produced NaN or infinity."""


class Orchestrator:
    def __init__(self, experiment: Experiment, data: FederatedData, seed: int, engine: Engine) -> None:
        self.experiment, self.data, self.seed, self.engine = experiment, data, seed, engine
        self.federation = Federation(experiment, data, engine)

    def run_round(self, number: int) -> dict[str, float]:
        """Round `number`, counted from 1. Returns what it logged, with the scores if it is evaluated."""
        algorithm, schedule = self.experiment.algorithm, self.experiment.federation
        context = RoundContext(self.seed, number, schedule.rounds, len(self.federation.clients))
        with within(context):
            torch.default_generator.manual_seed(keyed_seed(self.seed, "server", number))
            self.federation.begin_round()
            algorithm.round(self.federation)
            if not math.isfinite(context.logged.get("train/loss", 0)):
                raise Diverged(f"the training loss is not finite in round {number}")
            if not self.federation.weights.parameters.isfinite().all():
                raise Diverged(f"the weights are not finite after round {number}")
            if number % schedule.eval_every == 0 or number == schedule.rounds:
                self._evaluate(context)
        return context.logged

    def _evaluate(self, context: RoundContext) -> None:
        weights, test = self.experiment.algorithm.evaluated_weights(self.federation), self.data.test
        logits = self.engine.predict("test", np.arange(len(test)), weights)
        if not logits.isfinite().all():
            raise Diverged(f"the test outputs are not finite after round {context.round}")
        scores = score(logits, torch.from_numpy(test.clips), torch.from_numpy(self.data.test_labels))
        for name, value in scores.items():
            context.log(f"test/{name}", value)


@contextmanager
def orchestrate(
    experiment: Experiment, data: FederatedData, seed: int, choice: EngineChoice
) -> Iterator[Orchestrator]:
    """Builds the model and starts its engine. The caller's random state and threads are put back after."""
    with single_threaded(), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(keyed_seed(seed, "model"))
        network = experiment.model.build(data.train.width, data.classes)
        module = network if isinstance(network, Classifier) else Classifier(network)
        _check_logits(module, data)
        engine = choice.start(module, {"train": data.train, "test": data.test})
        try:
            yield Orchestrator(experiment, data, seed, engine)
        finally:
            engine.close()


@torch.no_grad()
def _check_logits(module: Classifier, data: FederatedData) -> None:
    batch = data.train.batch(np.zeros(2, np.int64), np.full(2, -1))
    if (shape := list(module.eval().predict_step(batch, 0).shape)) != [2, data.classes]:
        raise UserError(
            f"The model gives {shape} for 2 clips of {data.classes} classes, not [clips, classes]."
        )
