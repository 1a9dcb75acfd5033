import csv

import pytest

import fedaudio
from fedaudio.experiment.table import load_table
from fedaudio_builtin.trackers.loggers import LightningLogger, TensorBoard


@pytest.fixture
def tracked_twice(tmp_path):
    """As a resumed run is."""

    def track(tracker):
        run = fedaudio.RunRecord(tmp_path)
        run.begin({"client": {"lr": 0.1}, "folds": [1]}, {"status": "finished"})
        lines = [{"round": 1, "train/loss": 2.0}, {"round": 2, "train/loss": 1.0, "test/f1": 0.5}]
        for count in (1, 2):
            tracker.track(run, iter(lines[:count]))

    return track


def test_tensorboard_has_every_round_once(tracked_twice, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    tracked_twice(TensorBoard())
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    assert [(event.step, event.value) for event in events.Scalars("train/loss")] == [(1, 2), (2, 1)]


def test_another_logger_is_chosen_by_name_and_takes_its_options(tracked_twice, tmp_path):
    tracked_twice(LightningLogger(logger="CSVLogger", options={"prefix": "p"}))
    with (tmp_path / "csv/metrics.csv").open() as file:
        assert [(row["step"], row["p-test/f1"]) for row in csv.DictReader(file)] == [("1", ""), ("2", "0.5")]


def test_an_unknown_logger_is_refused_before_any_work():
    with pytest.raises(fedaudio.UserError, match="should be one of CSVLogger"):
        load_table({"trackers": {"lightning": {"logger": "csv"}}})
