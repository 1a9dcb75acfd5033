"""What only a real device can show."""

import pytest
import torch

import fedaudio
from fedaudio.engines.cohort.engine import Abilities
from fedaudio.engines.cohort.graphs import never_waiting
from fedaudio.engines.cohort.plan import Padding
from tests.support import algorithm_of, change_after, random_data, relative_error, running

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")]


def test_the_default_is_the_cohort_engine_with_every_fast_path():
    with running({"model.hidden": 128}, engine="auto", device="cuda") as orchestrator:
        assert orchestrator.engine.abilities == Abilities(Padding(True, True), True, True, True, True)
    ours, expected = (
        change_after(4, {"model.hidden": 128}, **choice)
        for choice in ({"engine": "auto", "device": "cuda"}, {})
    )
    assert relative_error(ours, expected) < 0.1


def test_a_round_never_waits_for_the_device_once_its_graphs_are_recorded():
    def fedavg(federation):
        federation.server_step(federation.aggregate(federation.train(federation.sample())))

    def watched(federation):
        fedavg(federation)
        fedavg(federation)
        before = federation.weights
        with never_waiting():
            fedavg(federation)
        assert not torch.equal(federation.weights.parameters, before.parameters)

    # With one batch a client, every call has the same shape.
    change_after(
        1, {"client.batch_size": 64}, engine="cohort", device="cuda", algorithm=algorithm_of(watched)
    )


def test_a_cohort_is_trained_in_parts_when_memory_really_runs_out(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    data, changes = random_data((16,) * 64, longest=400), []
    for limit in None, 400e6:
        torch.cuda.empty_cache()
        with running({"model.hidden": 128}, data, "cohort", device="cuda") as orchestrator:
            start, room = orchestrator.federation.weights.parameters, orchestrator.engine.room
            if limit:
                total = torch.cuda.get_device_properties().total_memory
                torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + limit) / total)
            try:
                orchestrator.run_round(1)
            finally:
                torch.cuda.set_per_process_memory_fraction(1.0)
            changes.append(orchestrator.federation.weights.parameters - start)
    assert orchestrator.engine.room < room
    assert relative_error(*changes) < 1e-3


@pytest.mark.parametrize("algorithm", ["fedopt", "scaffold", "moon", "centralized"])
def test_a_sweep_scores_as_it_does_on_the_cpu(tiny, tmp_path, algorithm):
    settings = {"seeds": [0, 1], "algorithm.name": algorithm}
    losses = [
        [record.rounds()[-1]["test/loss"] for record in fedaudio.run(tiny, set=settings, **choice).records]
        for choice in (
            {"device": "cuda", "out": tmp_path / "gpu"},
            {"device": "cpu", "engine": "reference", "out": tmp_path / "cpu"},
        )
    ]
    assert losses[0] == pytest.approx(losses[1], rel=0.02)
