import dataclasses
import functools
from contextlib import closing

import pytest
import torch
from torch import nn

import fedaudio
from fedaudio.engines.blueprint import blueprint
from fedaudio.engines.choice import EngineChoice
from fedaudio.engines.together import run_together
from fedaudio.experiment.table import load_table
from fedaudio.orchestrator import orchestrate
from tests.support import (
    Pooled,
    algorithm_of,
    checkpoint,
    model_of,
    random_data,
    relative_error,
    without_times,
)


def changes(engine, together, sizes=((7, 16, 3), (5, 9), (4, 4, 4, 20)), **components):
    """Each run's change in weights or its error, and the number of jobs in each call to the engine."""
    results, calls = {}, []

    def run(seed, choice):
        settings = {
            "model": {"hidden": 8},
            "federation": {"clients_per_round": 2},
            "client": {"lr": 0.1 + seed / 10},
        }
        experiment = dataclasses.replace(load_table(settings).cells[0].experiment, **components)
        with orchestrate(
            experiment, random_data(sizes[seed], longest=9 + seed), seed, choice
        ) as orchestrator:
            start = orchestrator.federation.weights.parameters
            try:
                for number in range(1, 2 + seed):
                    orchestrator.run_round(number)
                results[seed] = orchestrator.federation.weights.parameters - start
            except ValueError as error:
                results[seed] = error

    with closing(EngineChoice(engine, "cpu", 2)) as choice, pytest.MonkeyPatch.context() as patch:
        start = choice._start

        def counted(*arguments):
            train = (started := start(*arguments)).train
            started.train = lambda jobs: calls.append(len(jobs)) or train(jobs)
            return started

        patch.setattr(choice, "_start", counted)
        run_together([functools.partial(run, seed, choice) for seed in range(len(sizes))], lambda _: together)
    return [results[seed] for seed in sorted(results)], calls


@pytest.mark.parametrize(("engine", "tolerance"), [("processes", 0), ("cohort", 1e-4)])
def test_runs_that_share_an_engine_end_as_they_would_alone(engine, tolerance):
    shared, calls = changes(engine, together=True)
    alone, single_calls = changes("processes" if engine == "processes" else "reference", together=False)
    assert (calls, single_calls) == ([6, 4, 2], [2] * 6)
    assert max(map(relative_error, shared, alone)) <= tolerance


def test_a_run_keeps_its_own_draws_round_and_gradient_mode():
    def draw(federation):
        with torch.no_grad():
            updates = federation.train(federation.sample())
            assert not torch.is_grad_enabled()
        assert torch.is_grad_enabled()
        federation.server_step(federation.aggregate(updates, torch.rand(2)))

    shared, alone = (
        changes("reference", together, algorithm=algorithm_of(draw))[0] for together in (True, False)
    )
    assert all(map(torch.equal, shared, alone))


def test_only_the_run_at_fault_fails():
    """BatchNorm refuses a batch of one."""
    model = model_of(lambda width, classes: Pooled(nn.BatchNorm1d(width), nn.Linear(width, classes)))
    sizes = (4, 6), (1, 5), (3, 3)
    shared, alone = (changes("reference", together, sizes, model=model)[0] for together in (True, False))
    assert isinstance(shared[1], ValueError)
    assert torch.equal(shared[0], alone[0]) and torch.equal(shared[2], alone[2])


def test_an_interruption_ends_every_run():
    ended = []

    def stop_in_the_last(federation):
        try:
            if len(federation.clients) == 4:
                raise KeyboardInterrupt
            federation.train([0])
        finally:
            ended.append(len(federation.clients))

    with pytest.raises(KeyboardInterrupt):
        changes("reference", True, algorithm=algorithm_of(stop_in_the_last))
    assert sorted(ended) == [2, 3, 4]


def test_only_modules_that_differ_in_nothing_but_weights_share_an_engine():
    def built(p=0.1, projection=None):
        module = Pooled(nn.Linear(3, 3), fedaudio.Dropout(p), nn.BatchNorm1d(3))
        module.projection = projection
        return blueprint(module)

    assert built() == built() != built(p=0.2)
    assert (
        built(projection=torch.ones(3)) == built(projection=torch.ones(3)) != built(projection=torch.rand(3))
    )


@pytest.mark.parametrize("algorithm", ["fedopt", "centralized"])
def test_a_sweeps_records_are_those_of_its_runs_taken_alone(tiny, tmp_path, algorithm):
    settings = {"algorithm.name": algorithm, "client.momentum": 0.5}
    both = fedaudio.run(tiny, set=settings | {"seeds": [0, 1]}, out=tmp_path / "both", workers=2).records
    (alone,) = fedaudio.run(tiny, set=settings | {"seeds": [1]}, out=tmp_path / "alone", workers=2).records
    assert without_times(both[1]) == without_times(alone) != without_times(both[0])
    assert torch.equal(checkpoint(both[1])["parameters"], checkpoint(alone)["parameters"])
