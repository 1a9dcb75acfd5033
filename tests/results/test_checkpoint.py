import itertools
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import torch

from fedaudio import RunRecord, UserError
from fedaudio.results.checkpoint import Checkpoint
from tests.support import algorithm_of, random_data, running

SETTINGS = {"federation": {"rounds": 6, "clients_per_round": 2, "eval_every": 6}, "model.hidden": 2}


@contextmanager
def resumed(folder, name="scaffold", **others):
    """Gives a function that goes on to a round, saving after each, and returns the federation."""
    folder.mkdir(exist_ok=True)
    record = RunRecord(folder)
    with running(SETTINGS | {"algorithm.name": name}, random_data((5,) * 4, 4), **others) as orchestrator:
        checkpoint = Checkpoint(record, orchestrator.federation)
        checkpoint.restore()

        def until(last):
            for number in range(len(record.rounds()) + 1, last + 1):
                record.append({"round": number, **orchestrator.run_round(number)})
                checkpoint.save(number)
            return orchestrator.federation

        yield until


def ending(folder, last=6, **others):
    with resumed(folder, **others) as until:
        return until(last).weights.parameters


@pytest.mark.parametrize(
    "name", ["scaffold", "feddyn", "moon", "fedcorr", "fedyogi", "fedadagrad", "fedavgm"]
)
def test_stopping_after_every_round_changes_nothing(tmp_path, name):
    pieces = [ending(tmp_path / "pieces", last, name=name) for last in range(1, 7)]
    assert torch.equal(pieces[-1], ending(tmp_path / "whole", name=name))
    assert RunRecord(tmp_path / "pieces").rounds() == RunRecord(tmp_path / "whole").rounds()


def test_a_kill_at_any_point_of_a_save_resumes_to_the_same_bits(tmp_path, monkeypatch):
    expected = ending(tmp_path / "whole", 5)
    for allowed in itertools.count():
        left = [allowed]

        def mortal(act, left=left):
            def perhaps(*args, **kwargs):
                left[0] -= 1
                if left[0] < 0:
                    raise KeyboardInterrupt
                return act(*args, **kwargs)

            return perhaps

        with resumed(folder := tmp_path / str(allowed)) as until:
            until(3)
            with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
                patch.setattr(Path, "replace", mortal(Path.replace))
                patch.setattr(Path, "unlink", mortal(Path.unlink))
                until(4)
        assert torch.equal(ending(folder, 5), expected)
        assert len(list((folder / "clients").iterdir())) == len(list((tmp_path / "whole/clients").iterdir()))
        if left[0] >= 0:
            break
    assert allowed == 8  # Two steps for each of three new files, and one for each of two old ones.


def test_only_the_clients_used_since_are_written(tmp_path):
    def step(federation):
        if not (state := federation.client_state):
            state.update(enumerate({"row": row} for row in torch.zeros(40, 1000)))
        elif 7 in state:
            state[3]["row"] += 1
            del state[7]

    def names():
        return {path.name for path in (tmp_path / "clients").iterdir()}

    with resumed(tmp_path, algorithm=algorithm_of(step)) as until:
        until(1)
        before = names()
        until(3)
    assert names() - before == {"client3-round2.pt"}
    assert before - names() == {"client3-round1.pt", "client7-round1.pt"}
    assert (tmp_path / "clients/client0-round1.pt").stat().st_size < 8000  # Its own row, and not all 40.
    with resumed(tmp_path, algorithm=algorithm_of(step)) as until:
        state = until(6).client_state
    assert (len(state), state[3]["row"].sum()) == (39, 1000)


def test_client_state_that_carries_code_is_refused_without_running_it(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return Path.mkdir, (tmp_path / "ran",)

    ending(tmp_path, 1)
    torch.save(MakesFolder(), next((tmp_path / "clients").iterdir()))
    with pytest.raises(
        UserError, match=r"client\d-round1\.pt is missing or damaged.*Delete .*checkpoint\.pt"
    ):
        ending(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", ["scaffold", "feddyn", "moon", "fedcorr", "fedyogi", "fedadagrad"])
def test_a_run_can_change_device(tmp_path, name):
    for last, device in (2, "cuda"), (4, "cpu"), (6, "cuda"):
        moved = ending(tmp_path / "moved", last, name=name, device=device)
    torch.testing.assert_close(moved.cpu(), ending(tmp_path / "whole", name=name), atol=1e-2, rtol=0)
