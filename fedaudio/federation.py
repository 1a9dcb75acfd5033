"""The calls that an algorithm writes its round with. Every engine serves them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedaudio.client_state import ClientState, compact, map_tensors
from fedaudio.components.context import current_round, within
from fedaudio.data.split import FederatedData
from fedaudio.devices import upload
from fedaudio.engines import together
from fedaudio.engines.base import Engine, Trained
from fedaudio.errors import UserError
from fedaudio.experiment.schema import ClientSettings, Experiment
from fedaudio.randomness import keyed_seed, seed_torch
from fedaudio.training.job import LocalJob, Turn
from fedaudio.training.module import Classifier
from fedaudio.training.rates import importance, scheduled, step_length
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
    starts: Sequence[Weights]
    settings: Sequence[ClientSettings]

    def trained(self, row: int) -> Weights:
        """The model that this row's client sent back."""
        return Weights(self.starts[row].parameters + self.deltas[row], self.buffers[row])


@dataclass(frozen=True)
class Update:
    """An aggregate: a change in the parameters, and the buffers' new values."""

    delta: Tensor
    buffers: Tensor


class _NobodyCame(Exception):
    """Ends a round early, so that no algorithm has to cope with an empty cohort."""


@dataclass
class _Tally:
    """What has happened in this round."""

    calls: dict[str, int] = field(default_factory=dict)
    losses: list[tuple[Tensor, np.ndarray]] = field(default_factory=list)
    bad_shares: list[Tensor] = field(default_factory=list)
    dropped: set[int] = field(default_factory=set)
    updates: int = 0
    extra_vectors: int = 0


class Federation:
    """The server's view of a run. `weights`, `clients`, `labels` and both states are checkpointed."""

    def __init__(self, experiment: Experiment, data: FederatedData, engine: Engine, weights: Weights) -> None:
        self.weights = weights.to(engine.device)
        """The global model. Replaced, never changed in place, so that it is safe to keep."""
        self.clients = list(data.clients)
        """The ids of each client's training examples."""
        self.labels = data.labels.copy()
        """Each training example's label, errors included."""
        self.state: dict[str, Any] = {}
        """The algorithm's own: tensors, numbers, text, and lists and dicts of them."""
        self.client_state = ClientState(engine.device)
        """The same by client. A checkpoint writes only the clients used since the last."""
        self.cohort_size = experiment.federation.cohort_size(len(data.clients))
        self.saw_total = False
        """Whether any round so far has depended on the number of rounds."""

        self._engine, self._examples, self._classes = engine, data.train, data.classes
        self._algorithm, self._aggregator = experiment.algorithm, experiment.aggregator
        self._settings, self._faults = experiment.client, data.faults
        self._parameters = self.weights.parameters.clone()
        self._optimizer = experiment.algorithm.server_optimizer([self._parameters])
        self._fit_state: dict[int, Any] = {}
        self._tally = _Tally()

    @property
    def settings(self) -> ClientSettings:
        """The experiment's, with this round's learning rate."""
        context = current_round.get()
        # A constant rate leaves the total unread, so that the run can be made longer.
        last = context.round if self._settings.lr_schedule == "constant" else context.rounds
        return scheduled(self._settings, context.round, last)

    def sample(self, count: int | None = None, among: Sequence[int] | None = None) -> list[int]:
        """A cohort drawn uniformly without replacement, less those who drop out.

        If all of them drop out, the round ends here.
        """
        pool = np.arange(len(self.clients)) if among is None else np.asarray(among)
        count = min(self.cohort_size, len(pool)) if count is None else count
        if not 0 < count <= len(pool):
            raise UserError(f"`sample` cannot draw {count} of {len(pool)} clients.")
        drawn = np.random.default_rng(self._seed("sample")).choice(pool, count, replace=False)
        if cohort := self.present(sorted(drawn.tolist())):
            return cohort
        raise _NobodyCame

    def present(self, clients: Sequence[int]) -> list[int]:
        """Those of these clients who do not drop out of this round."""
        present = self._faults.present(clients)
        if len(present) < len(clients):
            self._tally.dropped |= set(clients) - set(present)
        return present

    def train(
        self,
        clients: Sequence[int],
        weights: Weights | Sequence[Weights] | None = None,
        settings: ClientSettings | Sequence[ClientSettings] | None = None,
        *,
        pull: float | Sequence[float] | np.ndarray = 0.0,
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
        each = [_for_each(clients, argument) for argument in given]
        seed, number, jobs = self._seed("train"), current_round.get().round, []
        for client, start, own, mu, term, memo in zip(clients, *each, strict=True):
            ids, turn, key = self.clients[client], Turn(start, number, memo), keyed_seed(seed, client)
            labels = self.labels[ids]
            jobs.append(
                LocalJob(self._examples, ids, labels, own, key, turn, importance(own, labels), mu, term)
            )
        trained, sizes = self._train(jobs)
        deltas = self._faults.sent(clients, trained.deltas, seed)
        self._reseed()
        self._tally.updates += len(jobs)
        return Updates(
            clients=tuple(map(int, clients)),
            deltas=deltas,
            buffers=trained.buffers,
            losses=trained.losses,
            sizes=upload(sizes, self._engine.device),
            steps=tuple(job.steps for job in jobs),
            class_counts=np.array([np.bincount(job.labels, minlength=self._classes) for job in jobs]),
            starts=each[0],
            settings=each[1],
        )

    def step_lengths(self, updates: Updates) -> Tensor:
        """[clients]: how far a constant gradient of 1 would have moved each. Without momentum, lr × steps."""
        if (module := type(self._engine.module)).configure_optimizers is not Classifier.configure_optimizers:
            raise UserError(
                f"{type(self._algorithm).__name__} assumes that clients use SGD, "
                f"but {module.__name__} has an optimizer of its own."
            )
        lengths = list(map(step_length, updates.settings, updates.steps))
        return upload(np.array(lengths, np.float32), self._engine.device)

    def predict(self, ids: np.ndarray, weights: Weights | None = None) -> Tensor:
        """Logits for these training examples, [examples, classes]."""
        return self._engine.predict(self._examples, np.asarray(ids), weights or self.weights)

    def aggregate(self, updates: Updates, weights: Tensor | Sequence[float] | None = None) -> Update:
        """Combine with the experiment's aggregator. `weights` default to the clients' sizes, on any scale."""
        shares = torch.as_tensor(updates.sizes if weights is None else weights).to(updates.buffers)
        if shares.shape != updates.sizes.shape:
            raise UserError(f"`aggregate` got weights {list(shares.shape)} for {len(updates.sizes)} clients.")
        if weights is not None:
            self._tally.bad_shares.append((shares < 0).any() | (shares == 0).all())
        shares = shares / shares.sum()
        rng = np.random.default_rng(self._seed("aggregate"))
        context = replace(
            current_round.get(),
            cohort=updates.clients,
            cohort_size=self.cohort_size,
            steps=updates.steps,
            class_counts=updates.class_counts,
        )
        with within(context):
            delta = torch.as_tensor(self._aggregator.aggregate(updates.deltas, shares.float(), rng))
            buffers = self._aggregator.aggregate_buffers(updates.buffers, shares)
        if delta.shape != updates.deltas.shape[1:]:
            plugin = type(self._aggregator).__name__
            raise UserError(f"{plugin} must give one update, [parameters], not {list(delta.shape)}.")
        return Update(delta, buffers)

    def server_step(self, update: Update) -> None:
        """Move the global model with the algorithm's server optimizer. Buffers bypass it."""
        if not isinstance(update, Update):
            raise UserError("`server_step` takes what `aggregate` gives: fedaudio.Update(delta, buffers).")
        if self._optimizer is None:
            self.weights = Weights(self.weights.parameters + update.delta.float(), update.buffers)
            return
        self._parameters.copy_(self.weights.parameters)
        self._parameters.grad = -update.delta.float()
        self._optimizer.step()
        self.weights = Weights(self._parameters.clone(), update.buffers)

    def fit(self, ids: np.ndarray, settings: ClientSettings | None = None) -> Weights:
        """Train the global model on these examples in one place.

        The optimizer's state, such as momentum, lasts from call to call.
        """
        turn, own = Turn(self.weights, current_round.get().round), settings or self.settings
        labels, seed = self.labels[ids], self._seed("fit")
        job = LocalJob(
            self._examples, ids, labels, own, seed, turn, importance(own, labels), memory=self._fit_state
        )
        trained, _ = self._train([job])
        self._reseed()
        self._fit_state = trained.memories[0] or {}
        return Weights(self.weights.parameters + trained.deltas[0], trained.buffers[0])

    def count_vectors(self, count: int) -> None:
        """Adds vectors the size of the parameters to communication/bytes. `train` counts its own two."""
        self._tally.extra_vectors += count

    def run_round(self) -> None:
        """For the orchestrator: the algorithm's round, and what is logged of every round."""
        with suppress(_NobodyCame):
            self._algorithm.round(self)
        self._end_round()

    def _end_round(self) -> None:
        """Only now is a GPU waited for."""
        tally, self._tally, log = self._tally, _Tally(), current_round.get().log
        if any(tally.bad_shares):
            raise UserError("`aggregate` got weights that are all zero, or one that is negative.")
        self.client_state.put_away()
        if tally.losses:
            losses, sizes = zip(*tally.losses, strict=True)
            mean = np.average(torch.cat(losses).cpu().double().numpy(), weights=np.concatenate(sizes))
            log("train/loss", mean)
        if tally.updates or "fit" not in tally.calls:
            parameters, buffers = len(self.weights.parameters), len(self.weights.buffers)
            numbers = 2 * tally.updates * (parameters + buffers) + tally.extra_vectors * parameters
            log("communication/updates", tally.updates)
            log("communication/bytes", 4 * numbers)
        if self._faults.has_absences:
            log("clients/dropped", len(tally.dropped))

    def state_dict(self) -> dict[str, Any]:
        """All but `client_state`."""
        on_device: list[bool] = []

        def note(tensor: Tensor) -> Tensor:
            on_device.append(tensor.device == self._parameters.device)
            return compact(tensor)

        return {
            "saw_total": self.saw_total,
            "parameters": self.weights.parameters,
            "buffers": compact(self.weights.buffers),
            "client_sizes": [len(ids) for ids in self.clients],
            "client_examples": torch.from_numpy(np.concatenate(self.clients)),
            "labels": torch.from_numpy(self.labels),
            "server_optimizer": self._optimizer and self._optimizer.state_dict(),
            "fit_optimizer": self._fit_state,
            "algorithm": map_tensors(self.state, note, "federation.state"),
            "algorithm_on_device": on_device,
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        """What lay beside the model does so again, whichever device that is now."""
        device, on_device = self._engine.device, iter(saved["algorithm_on_device"])
        self.weights = Weights(saved["parameters"], saved["buffers"]).to(device)
        self.clients = [ids.numpy() for ids in saved["client_examples"].split(saved["client_sizes"])]
        self.labels = saved["labels"].numpy()
        if self._optimizer:
            self._optimizer.load_state_dict(saved["server_optimizer"])
        self._fit_state, self.saw_total = saved["fit_optimizer"], saved["saw_total"]
        self.state = map_tensors(saved["algorithm"], lambda t: t.to(device) if next(on_device) else t, "")

    def _train(self, jobs: list[LocalJob]) -> tuple[Trained, np.ndarray]:
        trained, sizes = together.train(self._engine, jobs), np.array([len(job.ids) for job in jobs])
        self._tally.losses.append((trained.losses.clone(), sizes))
        return trained, sizes

    def _reseed(self) -> None:
        """Clients and other runs have drawn from torch's generator meanwhile."""
        seed_torch(self._seed("server"))

    def _seed(self, call: str) -> int:
        """Keyed by the round, and by how often the call was made in it."""
        calls, context = self._tally.calls, current_round.get()
        calls[call] = calls.get(call, 0) + 1
        return keyed_seed(context.seed, call, context.round, calls[call])


def _for_each(clients: Sequence[int], given: Any) -> list[Any]:
    values = list(given) if isinstance(given, Sequence | np.ndarray) else [given] * len(clients)
    if len(values) != len(clients):
        raise UserError(f"`train` got a list of {len(values)} for {len(clients)} clients.")
    return values
