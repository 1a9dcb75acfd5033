"""Composes an experiment's plugins into a federation, and takes it through its rounds."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from fedaudio.components.context import RoundContext, within
from fedaudio.data.examples import Examples
from fedaudio.data.split import FederatedData
from fedaudio.engines.base import Engine
from fedaudio.engines.choice import EngineChoice
from fedaudio.errors import UserError
from fedaudio.experiment.schema import Experiment
from fedaudio.federation import Federation
from fedaudio.randomness import keyed_seed, seed_torch
from fedaudio.training.dropout import key_stock_dropout
from fedaudio.training.evaluation import clip_probabilities, score
from fedaudio.training.module import Classifier
from fedaudio.training.step_check import check_step
from fedaudio.training.weights import Weights
from fedaudio.workers import single_threaded


class Diverged(Exception):
    """Training produced NaN or infinity."""


class Orchestrator:
    evaluated: Weights
    """The weights that were scored last."""
    predicted: np.ndarray
    """The class that they gave each test clip."""

    def __init__(
        self, experiment: Experiment, data: FederatedData, seed: int, engine: Engine, start: Weights
    ) -> None:
        self.experiment, self.data, self.seed, self.engine = experiment, data, seed, engine
        self.federation = Federation(experiment, data, engine, start)

    def run_round(self, number: int) -> dict[str, float]:
        """Round `number`, counted from 1. Returns what it logged, with the scores if it is evaluated."""
        algorithm, schedule, data = self.experiment.algorithm, self.experiment.federation, self.data
        context = RoundContext(self.seed, number, schedule.rounds, len(self.federation.clients))
        with within(context):
            seed_torch(keyed_seed(self.seed, "server", number))
            self.federation.run_round()
            if not math.isfinite(context.logged.get("train/loss", 0)):
                raise Diverged(f"the training loss is not finite in round {number}")
            if not math.isfinite(self.federation.weights.parameters.sum()):
                raise Diverged(f"the weights are not finite after round {number}")
            if number % schedule.eval_every == 0 or number == schedule.rounds:
                self.evaluated = algorithm.evaluated_weights(self.federation)
                self.predicted = self._evaluate(context, "test", data.test, data.test_labels)
                if data.validation is not None and data.validation_labels is not None:
                    self._evaluate(context, "validation", data.validation, data.validation_labels)
        self.federation.saw_total |= "rounds" in context.asked_for
        return context.logged

    def _evaluate(
        self, context: RoundContext, side: str, examples: Examples, labels: np.ndarray
    ) -> np.ndarray:
        logits = self.engine.predict(examples, np.arange(len(examples)), self.evaluated)
        scores, predicted = score(clip_probabilities(logits, examples.clips), labels)
        if not math.isfinite(scores["loss"]):
            raise Diverged(f"the {side} outputs are not finite after round {context.round}")
        for name, value in scores.items():
            context.log(f"{side}/{name}", value)
        return predicted


@contextmanager
def orchestrate(
    experiment: Experiment, data: FederatedData, seed: int, choice: EngineChoice
) -> Iterator[Orchestrator]:
    """Builds the model and finds its engine."""
    with isolated():
        seed_torch(keyed_seed(seed, "model"))
        module = checked_module(experiment, data.train, data.classes)
        start = Weights.of(module)
        with choice.engine_for(module, data.train) as engine:
            yield Orchestrator(experiment, data, seed, engine, start)


@contextmanager
def isolated() -> Iterator[None]:
    """Puts the caller's random state and threads back afterwards."""
    with single_threaded(), torch.random.fork_rng(devices=[]):
        yield


def checked_module(experiment: Experiment, examples: Examples, classes: int) -> Classifier:
    module = build_module(experiment, examples.width, classes)
    _check_logits(module, examples, classes)
    check_step(module, experiment.client, examples, classes)
    return module


def build_module(experiment: Experiment, width: int, classes: int) -> Classifier:
    """The model, inside the LightningModule that trains it."""
    network = experiment.model.build(width, classes)
    module = experiment.algorithm.classifier(network)
    if isinstance(network, Classifier):
        if module is not None:
            both = "The model {model} and the algorithm {algorithm}".format_map(experiment.names)
            raise UserError(f"{both} each have their own training step.")
        module = network
    elif module is None:
        module = Classifier(network)
    module.criterion = experiment.loss
    key_stock_dropout(module)
    return module


@torch.no_grad()
def _check_logits(module: Classifier, examples: Examples, classes: int) -> None:
    batch = examples.batch(np.zeros(2, np.int64), np.full(2, -1))
    if (shape := list(module.eval().predict_step(batch, 0).shape)) != [2, classes]:
        raise UserError(f"The model gives {shape} for 2 clips of {classes} classes, not [clips, classes].")
