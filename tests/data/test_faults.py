import dataclasses

import numpy as np
import pytest
import torch

import fedaudio
from fedaudio.components.context import RoundContext, within
from fedaudio.data.faults import Faults
from fedaudio_builtin.noise.faults import DropOuts, FaultyClients
from tests.support import change_after, random_data, running

NAN = np.nan


def faults(model, *levels):
    return Faults({"mine": model}, {"mine": np.array(levels, float)})


@pytest.mark.parametrize(("sends", "sign"), [("scaled", 1), ("flipped", -1)])
def test_only_faulty_clients_updates_change_and_never_in_place(sends, sign):
    deltas = torch.ones(3, 2)
    sent = faults(FaultyClients(sends=sends), 5, NAN, 10, 2).sent([3, 1, 2], deltas, 0)
    assert sent[:, 0].tolist() == [2 * sign, 1, 10 * sign]
    assert (deltas == 1).all()


def test_a_random_update_has_the_asked_length_and_a_direction_of_its_own():
    deltas, faulty = torch.ones(2, 10_000), faults(FaultyClients(sends="random"), 3, 3)
    sent = faulty.sent([0, 1], deltas, 0)
    assert sent.norm(dim=1).tolist() == pytest.approx([300, 300], rel=1e-4)
    for other in deltas[0], sent[1], faulty.sent([0], deltas[:1], 1)[0]:
        assert abs(torch.cosine_similarity(sent[0], other, dim=0)) < 0.04
    assert torch.equal(faulty.sent([1], deltas[:1], 0)[0], sent[1])


def test_a_malformed_update_is_named():
    class Mine(fedaudio.Noise):
        def corrupt_update(self, update, rng):
            return update.sum()

    with pytest.raises(fedaudio.UserError, match="Mine must give one update"):
        faults(Mine(), 1).sent([0], torch.ones(1, 2), 0)


def test_each_client_drops_out_at_its_own_rate_whoever_else_is_asked():
    faulty, attended = faults(DropOuts(chance=0), NAN, 0.3, 0.8, 1), np.zeros(4)
    for number in range(1000):
        with within(RoundContext(0, number, 1000, 4)):
            present = faulty.present(range(4))
            assert (2 in present) == bool(faulty.present([2]))
        attended[present] += 0.001
    assert attended == pytest.approx([1, 0.7, 0.2, 0], abs=0.04)


def test_the_server_gets_what_is_sent():
    data = random_data((5, 6))
    flipped = dataclasses.replace(data, faults=faults(FaultyClients(), 2, 2))
    torch.testing.assert_close(change_after(1, data=flipped), -2 * change_after(1, data=data))


def test_a_round_that_everyone_misses_leaves_the_model_and_is_scored():
    data = dataclasses.replace(random_data((5, 6)), faults=faults(DropOuts(chance=1), 1, 1))
    with running({"federation.eval_every": 1, "algorithm.name": "fedopt"}, data) as orchestrator:
        start = orchestrator.federation.weights.parameters
        logged = orchestrator.run_round(1)
        assert torch.equal(orchestrator.federation.weights.parameters, start)
    assert logged["clients/dropped"] == 2
    assert "test/accuracy" in logged
    assert "train/loss" not in logged
