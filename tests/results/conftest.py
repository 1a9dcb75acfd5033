import itertools

import pytest

from fedaudio import RunRecord


@pytest.fixture
def record(tmp_path):
    """record(cell, scores) writes a run by hand, with a score for each second round."""
    numbers = itertools.count()

    def write(cell, scores, fold=1, seed=0, **facts):
        run = RunRecord(tmp_path / "runs" / f"run{next(numbers):03}")
        run.folder.mkdir(parents=True)
        config = cell.experiment.settings() | {"folds": [fold], "seeds": [seed]}
        run.begin(config, {"status": "finished", "metric": "f1", "synthetic": False, "partial": None} | facts)
        for n, score in enumerate(scores, 1):
            run.append({"round": 2 * n - 1, "train/loss": 1.0})
            run.append({"round": 2 * n, "train/loss": 1.0, "test/f1": score, "test/accuracy": 0.99})
        return run

    return write
