"""The calls that an algorithm writes its round with. Every engine serves them."""

from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedaudio.components.context import current_round, within
from fedaudio.data.split import FederatedData
from fedaudio.devices import upload
from fedaudio.engines import together
from fedaudio.engines.base import Engine, Trained
from fedaudio.errors import UserError
from fedaudio.experiment.schema import ClientSettings, Experiment
from fedaudio.randomness import keyed_seed, seed_torch
from fedaudio.training.job import LocalJob, Turn
from fedaudio.training.weights import Weights


@dataclass(frozen=True)
class Updates:
    """What a cohort sends back, a row for each client."""

    clients: tuple[int, ...]
    deltas: Tensor
    """[clients, parameters]: the trained parameters less the starting ones."""
    buffers: Tensor
    losses: Tensor
    sizes: Tensor
    """Training examples."""
    steps: tuple[int, ...]
    class_counts: np.ndarray


@dataclass(frozen=True)
class Update:
    """An aggregate: a change in the parameters, and the buffers' new values."""

    delta: Tensor
    buffers: Tensor


class Federation:
    """The server's view of a run. `weights`, `clients`, `labels` and `state` are checkpointed."""

    def __init__(self, experiment: Experiment, data: FederatedData, engine: Engine, weights: Weights) -> None:
        self.weights = weights.to(engine.device)
        """The global model. Replaced, never changed in place, so that it is safe to keep."""
        self.clients = list(data.clients)
        """The ids of each client's training examples."""
        self.labels = data.labels.copy()
        """Each training example's label, errors included."""
        self.state: dict[str, Any] = {}
        """The algorithm's own: tensors, numbers, text, and lists and dicts of them."""
        self.settings = experiment.client

        self._engine, self._aggregator, self._classes = engine, experiment.aggregator, data.classes
        self._examples = data.train
        self._cohort_size = experiment.federation.cohort_size(len(data.clients))
        self._parameters = self.weights.parameters.clone()
        self._optimizer = experiment.algorithm.server_optimizer([self._parameters])
        self._fit_state: dict[int, Any] = {}
        self._calls: dict[str, int] = {}
        self._losses: list[tuple[Tensor, np.ndarray]] = []

    def sample(self, count: int | None = None) -> list[int]:
        """Clients drawn uniformly without replacement: `count`, or the experiment's number a round."""
        rng = np.random.default_rng(self._seed("sample"))
        count = self._cohort_size if count is None else count
        return sorted(rng.choice(len(self.clients), count, replace=False).tolist())

    def train(
        self,
        clients: Sequence[int],
        weights: Weights | Sequence[Weights] | None = None,
        settings: ClientSettings | Sequence[ClientSettings] | None = None,
        *,
        pull: float | Sequence[float] = 0.0,
        shift: Tensor | Sequence[Tensor | None] | None = None,
        state: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    ) -> Updates:
        """Local training, from the global weights and the experiment's settings unless others are given.

        Every gradient gets `pull * (parameters - start) + shift` added to it, and the training step can
        read `state`. Each argument is given once, or as a list with an item for each client.
        """
        if not len(clients) or not all(len(self.clients[client]) for client in clients):
            raise UserError("`train` needs at least one client, and an example for each.")
        given = weights or self.weights, settings or self.settings, pull, shift, state or {}
        seed, number, jobs = self._seed("train"), current_round.get().round, []
        for client, start, own, mu, term, memo in zip(
            clients, *(_for_each(clients, g) for g in given), strict=True
        ):
            ids, turn = self.clients[client], Turn(start, number, memo)
            jobs.append(
                LocalJob(
                    self._examples, ids, self.labels[ids], own, keyed_seed(seed, client), turn, None, mu, term
                )
            )
        trained = self._train(jobs)
        return Updates(
            clients=tuple(map(int, clients)),
            deltas=trained.deltas,
            buffers=trained.buffers,
            losses=trained.losses,
            sizes=upload(np.array([len(job.ids) for job in jobs]), self._engine.device),
            steps=tuple(job.steps for job in jobs),
            class_counts=np.stack([np.bincount(job.labels, minlength=self._classes) for job in jobs]),
        )

    def predict(self, ids: np.ndarray, weights: Weights | None = None) -> Tensor:
        """Logits for these training examples, [examples, classes]."""
        return self._engine.predict(self._examples, np.asarray(ids), weights or self.weights)

    def aggregate(self, updates: Updates, weights: Tensor | None = None) -> Update:
        """Combine with the experiment's aggregator. `weights` default to the clients' sizes, on any scale."""
        shares = torch.as_tensor(updates.sizes if weights is None else weights).to(updates.buffers)
        shares = shares / shares.sum()
        rng = np.random.default_rng(self._seed("aggregate"))
        context = replace(
            current_round.get(),
            cohort=updates.clients,
            steps=updates.steps,
            class_counts=updates.class_counts,
        )
        with within(context):
            delta = torch.as_tensor(self._aggregator.aggregate(updates.deltas, shares.float(), rng))
        if delta.shape != updates.deltas.shape[1:]:
            plugin = type(self._aggregator).__name__
            raise UserError(f"{plugin} must give one update, [parameters], not {list(delta.shape)}.")
        return Update(delta, shares @ updates.buffers)

    def server_step(self, update: Update) -> None:
        """Move the global model with the algorithm's server optimizer. Buffers bypass it."""
        if not isinstance(update, Update):
            raise UserError("`server_step` takes what `aggregate` gives: fedaudio.Update(delta, buffers).")
        self._parameters.copy_(self.weights.parameters)
        self._parameters.grad = -update.delta.float()
        self._optimizer.step()
        self.weights = Weights(self._parameters.clone(), update.buffers)

    def fit(self, ids: np.ndarray, settings: ClientSettings | None = None) -> Weights:
        """Train the global model on these examples in one place.

        The optimizer's state, such as momentum, lasts from call to call.
        """
        turn, own = Turn(self.weights, current_round.get().round), settings or self.settings
        job = LocalJob(
            self._examples, ids, self.labels[ids], own, self._seed("fit"), turn, memory=self._fit_state
        )
        trained = self._train([job])
        self._fit_state = trained.memories[0] or {}
        return Weights(self.weights.parameters + trained.deltas[0], trained.buffers[0])

    def end_round(self) -> None:
        """Logs train/loss, the mean over all of the examples trained on. Only now is a GPU waited for."""
        if self._losses:
            losses, sizes = zip(*self._losses, strict=True)
            mean = np.average(torch.cat(losses).cpu().double().numpy(), weights=np.concatenate(sizes))
            current_round.get().log("train/loss", mean)
        self._calls, self._losses = {}, []

    def state_dict(self) -> dict[str, Any]:
        _check_storable(self.state, "federation.state")
        return {
            "parameters": self.weights.parameters,
            "buffers": self.weights.buffers,
            "client_sizes": [len(ids) for ids in self.clients],
            "client_examples": torch.from_numpy(np.concatenate(self.clients)),
            "labels": torch.from_numpy(self.labels),
            "server_optimizer": self._optimizer.state_dict(),
            "fit_optimizer": self._fit_state,
            "algorithm": self.state,
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.weights = Weights(saved["parameters"], saved["buffers"]).to(self._engine.device)
        self.clients = [ids.numpy() for ids in saved["client_examples"].split(saved["client_sizes"])]
        self.labels = saved["labels"].numpy()
        self._optimizer.load_state_dict(saved["server_optimizer"])
        self._fit_state, self.state = saved["fit_optimizer"], saved["algorithm"]

    def _train(self, jobs: list[LocalJob]) -> Trained:
        trained = together.train(self._engine, jobs)
        seed_torch(self._seed("server"))  # Clients and other runs have drawn from it meanwhile.
        self._losses.append((trained.losses.clone(), np.array([len(job.ids) for job in jobs])))
        return trained

    def _seed(self, call: str) -> int:
        """Keyed by the round, and by how often the call was made in it."""
        self._calls[call] = self._calls.get(call, 0) + 1
        context = current_round.get()
        return keyed_seed(context.seed, call, context.round, self._calls[call])


def _for_each(clients: Sequence[int], given: Any) -> list[Any]:
    values = list(given) if isinstance(given, Sequence) else [given] * len(clients)
    if len(values) != len(clients):
        raise UserError(f"`train` got a list of {len(values)} for {len(clients)} clients.")
    return values


def _check_storable(value: Any, name: str) -> None:
    """Anything else could be saved, but not loaded again without running code."""
    if type(value) in (dict, OrderedDict, list, tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            _check_storable(key, f"A key of {name}")
            _check_storable(item, f"{name}[{key!r}]")
    elif not (isinstance(value, Tensor) or type(value) in (bool, int, float, str, type(None))):
        kind = f"{type(value).__module__}.{type(value).__name__}"
        raise UserError(
            f"{name} is a {kind}, which a checkpoint cannot hold. Use a tensor or a Python number."
        )
