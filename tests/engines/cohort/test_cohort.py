import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import fedaudio
from fedaudio.engines.cohort import engine as cohort
from fedaudio.engines.cohort import features
from fedaudio.engines.cohort.engine import Abilities, CohortEngine
from fedaudio.engines.cohort.plan import Padding
from fedaudio.engines.cohort.start import checked_engine
from fedaudio.engines.reference import ReferenceEngine
from fedaudio.training.dropout import key_stock_dropout
from fedaudio.training.job import LocalJob
from fedaudio_builtin.losses.cross_entropy import CrossEntropy
from fedaudio_builtin.models.conv_gru import ConvGru
from tests.support import (
    CLASSES,
    WIDTH,
    Pooled,
    change_after,
    model_of,
    random_data,
    relative_error,
    running,
)

EVERYTHING = Padding(rows=True, frames=True)


@pytest.fixture(autouse=True)
def seeded_and_without_tf32(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    torch.manual_seed(0)


def classifier(network):
    module = network if isinstance(network, fedaudio.Classifier) else fedaudio.Classifier(network)
    module.criterion = CrossEntropy()
    key_stock_dropout(module)
    return module


def papers(hidden=16, dropout=0.2):
    return classifier(ConvGru(hidden=hidden, dropout=dropout).build(WIDTH, CLASSES))


def jobs_of(module, data, seed=0, **settings):
    turn, settings = fedaudio.Turn(fedaudio.Weights.of(module)), fedaudio.ClientSettings(**settings)
    return [
        LocalJob(data.train, ids, data.labels[ids], settings, (seed + 7 * client << 32) + client, turn)
        for client, ids in enumerate(data.clients)
    ]


def on(device, jobs):
    return [
        replace(
            job,
            turn=fedaudio.Turn(job.turn.start.to(device)),
            shift=None if job.shift is None else job.shift.to(device),
        )
        for job in jobs
    ]


def assert_matches_reference(engine, module, jobs):
    """On a GPU thrice, so that graphs are recorded and replayed."""
    reference = ReferenceEngine(copy.deepcopy(module))
    expected = reference.train(jobs)
    for _ in range(3 if engine.abilities.graphs else 1):
        got = engine.train(on(engine.device, jobs))
        assert max(map(relative_error, got.deltas.cpu(), expected.deltas)) < 1e-4
        torch.testing.assert_close(got.buffers.cpu(), expected.buffers, rtol=1e-4, atol=1e-6)
        torch.testing.assert_close(got.losses.cpu(), expected.losses, rtol=1e-4, atol=0)
    examples, start, ids = jobs[0].examples, jobs[0].turn.start, np.array([4, 0, 2, 4, 1])
    logits = engine.predict(examples, ids, start.to(engine.device))
    assert relative_error(logits.cpu(), reference.predict(examples, ids, start)) < 1e-4
    return got, expected


def fused(module, device, padding=EVERYTHING):
    return CohortEngine(module, device, Abilities(padding, True, kernels=True, graphs=device == "cuda"))


@pytest.mark.parametrize(
    "settings",
    [{}, {"batch_size": 5, "epochs": 2, "momentum": 0.9, "weight_decay": 0.01}, {"batch_size": 999}],
)
def test_the_papers_network_on_varied_lengths_with_dropout(device, settings):
    module, data = papers(), random_data()
    engine, on_a_gpu = checked_engine(module, data.train, device), device == "cuda"
    assert engine.abilities == Abilities(EVERYTHING, True, kernels=on_a_gpu, graphs=on_a_gpu)
    assert_matches_reference(engine, module, jobs_of(module, data, **settings))


@pytest.mark.parametrize(
    ("hidden", "sizes", "batch_size"), [(128, (5, 2), 3), (21, (19, 1), 18), (130, (2, 3), 3)]
)
def test_the_triton_kernels_on_varied_lengths_with_dropout(triton_device, hidden, sizes, batch_size):
    module, data = papers(hidden), random_data(sizes, longest=15)
    assert_matches_reference(
        fused(module, triton_device), module, jobs_of(module, data, batch_size=batch_size)
    )


def two_runs(module):
    """They differ in their features, normalisation, weights, seeds and settings."""
    first, second = random_data((4, 3), longest=12), random_data((5,), longest=9)
    own = replace(second.train, groups=np.arange(len(second.train)), pooled=None)
    jobs = jobs_of(papers(), replace(second, train=own), 1, batch_size=2, lr=0.3, momentum=0.5)
    return jobs_of(module, first, batch_size=3) + jobs


def test_runs_share_a_batch(device):
    module = papers()
    assert_matches_reference(CohortEngine(module, device, Abilities(EVERYTHING)), module, two_runs(module))


@pytest.mark.parametrize("fit", [True, False])
def test_runs_share_the_triton_kernels_whether_or_not_their_features_fit(triton_device, monkeypatch, fit):
    module, streamed, from_host = papers(), [], features._from_host
    engine = fused(module, triton_device)
    monkeypatch.setattr(features, "free_memory", lambda device: 1e9 if fit else 0)
    monkeypatch.setattr(features, "_from_host", lambda *arguments: streamed.append(from_host(*arguments)))
    assert_matches_reference(engine, module, two_runs(module))
    assert bool(streamed) != fit


def test_the_gradient_term_and_the_examples_importance(device):
    module = papers()
    jobs = jobs_of(module, random_data((9, 7, 8, 3)), batch_size=3, momentum=0.5)
    shift = 0.01 * torch.randn_like(jobs[0].turn.start.parameters)
    changes = {"pull": 2.0}, {"shift": shift}, {"pull": 1.0, "shift": -shift}, {"importance": np.arange(3.0)}
    jobs = [replace(job, **change) for job, change in zip(jobs, changes, strict=True)]
    assert_matches_reference(checked_engine(module, jobs[0].examples, device), module, jobs)


class Stock(nn.Module):
    """It ignores the lengths, so its output depends on the padding, and on the batch's other rows."""

    def __init__(self, recurrent):
        super().__init__()
        self.front = nn.Sequential(
            nn.Conv1d(WIDTH, 8, 3, padding=1), nn.BatchNorm1d(8), nn.GELU(), nn.Dropout1d(0.2)
        )
        self.recurrent, self.head = recurrent, nn.Sequential(nn.Dropout(0.3), nn.LazyLinear(CLASSES))

    def forward(self, features, lengths):
        x = self.front(features.mT).mT
        states, last = self.recurrent(x if self.recurrent.batch_first else x.transpose(0, 1))
        last = torch.cat(last) if isinstance(last, tuple) else last
        return self.head(torch.cat([states.mean(dim=int(self.recurrent.batch_first)), *last], dim=1))


def stock(recurrent):
    network = Stock(recurrent).eval()
    network(torch.zeros(1, 2, WIDTH), None)
    return classifier(network)


@pytest.mark.parametrize(
    "recurrent",
    [
        lambda: nn.GRU(8, 6, 2, batch_first=True, bidirectional=True),
        lambda: nn.GRU(8, 6, bias=False),
        lambda: nn.LSTM(8, 6, 2, bidirectional=True),
    ],
)
def test_a_model_of_stock_layers_gets_exactly_its_own_batches(device, recurrent):
    module, data = stock(recurrent()), random_data((11, 6, 7, 10, 4), longest=9)
    engine = checked_engine(module, data.train, device)
    assert engine.abilities.padding == Padding(rows=False, frames=False)
    assert not engine.abilities.large_predictions
    assert_matches_reference(engine, module, jobs_of(module, data, batch_size=4, epochs=2))


def test_a_stock_gru_runs_on_the_triton_kernels(triton_device):
    module, data = stock(nn.GRU(8, 6, bias=False)), random_data((4, 4), longest=5)
    engine = fused(module, triton_device, Padding(rows=False, frames=False))
    assert_matches_reference(engine, module, jobs_of(module, data, batch_size=4))


class OwnLoss(fedaudio.Classifier):
    def training_step(self, batch, batch_idx):
        loss = F.cross_entropy(self(batch.features, batch.lengths), batch.labels, label_smoothing=0.1)
        self.log("loss", loss)
        return loss


def test_a_step_that_ignores_the_rows_weights_gets_no_filler(device):
    module, data = classifier(OwnLoss(Pooled(nn.Linear(WIDTH, CLASSES)))), random_data()
    engine = checked_engine(module, data.train, device)
    assert engine.abilities.padding == Padding(rows=False, frames=True)
    assert_matches_reference(engine, module, jobs_of(module, data, batch_size=5, epochs=2))


def test_a_model_for_clips_of_one_length(device):
    class Flat(nn.Linear):
        def forward(self, features, lengths):
            return super().forward(features.flatten(1))

    data, module = random_data(), classifier(Flat(9 * WIDTH, CLASSES))
    data = replace(data, train=replace(data.train, lengths=np.full(len(data.train), 9)))
    assert_matches_reference(checked_engine(module, data.train, device), module, jobs_of(module, data))


def test_frozen_unused_and_tied_parameters(device):
    layers = [nn.Linear(WIDTH, WIDTH) for _ in range(3)]
    layers[0].requires_grad_(False)
    layers[1].weight = layers[2].weight
    network = Pooled(*layers, nn.Linear(WIDTH, CLASSES))
    network.unused = nn.Parameter(torch.tensor(9.0))
    module, data = classifier(network), random_data()
    jobs = jobs_of(module, data, weight_decay=0.1, momentum=0.5)
    assert_matches_reference(checked_engine(module, data.train, device), module, jobs)


def test_centralized_training_keeps_its_momentum_as_the_trainer_does(device):
    module = papers()
    engine = CohortEngine(module, device, Abilities(EVERYTHING))
    job = replace(jobs_of(module, random_data((21,)), momentum=0.9, batch_size=8)[0], memory={})
    got, expected = assert_matches_reference(engine, module, [job])
    for trained in got, expected:
        again, _ = assert_matches_reference(engine, module, [replace(job, memory=trained.memories[0])])
        assert relative_error(again.deltas, got.deltas) > 0.1


class Noisy(fedaudio.Classifier):
    def forward(self, features, lengths):
        return super().forward(features + torch.randn_like(features), lengths)


class OwnOptimizer(fedaudio.Classifier):
    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


class ByRound(fedaudio.Classifier):
    def training_step(self, batch, batch_idx):
        return super().training_step(batch, batch_idx) / self.turn.round


class Branching(fedaudio.Classifier):
    def training_step(self, batch, batch_idx):
        return super().training_step(batch, batch_idx) * (2 if batch_idx else 1)


@pytest.mark.parametrize(
    ("kind", "reason"),
    [
        (Noisy, "random"),
        (OwnOptimizer, "configure_optimizers"),
        (ByRound, "self.turn"),
        (Branching, "control flow"),
    ],
)
def test_a_model_that_cannot_be_batched_runs_on_the_reference_with_one_line(device, capsys, kind, reason):
    model = model_of(lambda width, classes: kind(Pooled(nn.Linear(width, classes))))
    with pytest.raises(fedaudio.UserError, match=f"{reason}.*--engine reference"):
        change_after(1, engine="cohort", device=device, model=model)
    if device == "cuda":
        with running(engine="auto", device=device, model=model) as orchestrator:
            assert orchestrator.engine.name == "reference"
            assert orchestrator.run_round(2)["test/loss"] > 0
        (line,) = capsys.readouterr().err.splitlines()
        assert reason in line


def test_a_twin_that_disagrees_is_not_trusted(monkeypatch):
    monkeypatch.setattr(torch, "tanh", torch.sigmoid)
    assert "differ from the reference" in checked_engine(papers(), random_data().train, "cpu")


@pytest.mark.parametrize("algorithm", ["fedavg", "fedopt", "centralized"])
def test_whole_rounds_and_their_scores(device, algorithm):
    logs = []
    for engine, where in ("cohort", device), ("reference", "cpu"):
        with running({"algorithm.name": algorithm}, engine=engine, device=where) as orchestrator:
            assert orchestrator.engine.name == engine
            logs.append([orchestrator.run_round(number) for number in (1, 2, 3, 4)][-1])
    assert logs[0] == pytest.approx(logs[1], rel=1e-3)


def test_a_cohort_too_large_for_the_memory_is_trained_in_parts(device, monkeypatch):
    module, data, sizes, step = papers(), random_data(), [], cohort.BatchedStep.__call__

    def short_of_memory(self, clients, inputs, terms):
        if len(inputs.lines) > most:
            raise torch.OutOfMemoryError
        sizes.append(len(inputs.lines))
        step(self, clients, inputs, terms)

    monkeypatch.setattr(cohort.BatchedStep, "__call__", short_of_memory)
    engine, most = CohortEngine(module, device, Abilities(EVERYTHING)), 3
    assert_matches_reference(engine, module, jobs_of(module, data))
    assert max(sizes) == 3
    most = 0
    with pytest.raises(fedaudio.UserError, match="memory cannot hold"):
        engine.train(on(device, jobs_of(module, data)))


class OnlyOnTheDevice(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        assert not any(isinstance(each, torch.Tensor) and each.is_cpu for each in tree_leaves(arguments)), (
            operation
        )
        return operation(*arguments, **options or {})


def test_training_reads_no_value_back_and_a_step_uses_no_host_tensor(monkeypatch):
    """A CUDA graph allows neither. Tensors on torch's meta device have no values to read."""
    module, step = papers(), cohort.BatchedStep.__call__

    def watched(*arguments):
        with OnlyOnTheDevice():
            step(*arguments)

    monkeypatch.setattr(cohort.BatchedStep, "__call__", watched)
    jobs = [replace(job, pull=0.1) for job in on("meta", two_runs(module))]
    trained = CohortEngine(module, "meta", Abilities(EVERYTHING)).train(jobs)
    assert trained.deltas.is_meta
    assert trained.deltas.shape == (3, len(jobs[0].turn.start.parameters))
