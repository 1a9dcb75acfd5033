"""The time of the paper's three tables, scaled from the measured runs by the frames that each cell takes."""

from typing import NamedTuple

from fedaudio.experiment.schema import Experiment
from fedaudio.experiment.table import load_table


class Size(NamedTuple):
    """Of one fold."""

    folds: int
    clients: int
    train: int
    test: int
    frames: int
    """Of an example, on average."""


# IEMOCAP's length is an assumption. For UrbanSound8K, every clip is taken to last the full 4 s.
_SIZES = {
    "speech_commands": Size(1, 2112, 84_843, 11_005, 101),
    "iemocap": Size(5, 8, 2354, 589, 450),
    "crema_d": Size(5, 73, 3838, 960, 249),
    "urbansound8k": Size(10, 50, 3 * 7859, 2 * 873, 300),
}
_APC_COST = 1.85  # The network's multiplications on 512 features, against 128.
_TEST_COST = 1 / 3  # A forward pass, against a training step.


class Measured(NamedTuple):
    """Seconds, evaluation included."""

    speech_commands_round: float
    crema_d_round: float
    """For each of the runs that shared it."""
    centralized_epoch: float
    """On Speech Commands."""


def paper_seconds(measured: Measured) -> float:
    """Training and evaluation only. Centralized repeats are counted in turn, though they would share."""
    rates = {
        name: seconds / _frames(load_table(name, {"features.name": "mel"}).cells[0].experiment)
        for name, seconds in zip(("speech_commands", "crema_d"), measured, strict=False)
    }
    total = 0.0
    for cell in (cell for table in ("table3", "table4", "table5") for cell in load_table(table).cells):
        experiment, size = cell.experiment, _SIZES[cell.corpus]
        if experiment.names["algorithm"] == "centralized":
            whole = _SIZES["speech_commands"]
            a_round = measured.centralized_epoch * size.train * size.frames / (whole.train * whole.frames)
        else:
            a_round = rates.get(cell.corpus, rates["crema_d"]) * _frames(experiment)
        total += a_round * experiment.federation.rounds * size.folds * len(experiment.general.seeds)
    return total


def _frames(experiment: Experiment) -> float:
    size, federation = _SIZES[experiment.names["dataset"]], experiment.federation
    trained = size.train * federation.cohort_size(size.clients) / size.clients
    cost = _APC_COST if experiment.names["features"] == "apc" else 1
    return cost * size.frames * (trained + _TEST_COST * size.test / federation.eval_every)
