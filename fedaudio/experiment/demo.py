"""`--demo`: the same table in miniature, on generated audio."""

from fedaudio.experiment.draft import Draft, Origin
from fedaudio.experiment.files import BENCHMARKS, read_toml
from fedaudio.experiment.schema import Experiment


def miniature(draft: Draft, experiment: Experiment, first: Experiment) -> Draft:
    """The cell under demo.toml. Its rate and cohort keep their ratio to its corpus's `first` cell."""
    demo = read_toml(BENCHMARKS / "demo.toml")
    client, federation = demo["client"], demo["federation"]
    client["lr"] = _rounded(client["lr"] * experiment.client.lr / first.client.lr)
    federation["rounds"] = min(federation["rounds"], experiment.federation.rounds)
    cohort, first_cohort = experiment.federation.clients_per_round, first.federation.clients_per_round
    if type(cohort) is type(first_cohort):
        federation["clients_per_round"] = min(
            _rounded(federation["clients_per_round"] * cohort / first_cohort), 1.0
        )
    if not experiment.general.targets:
        del demo["targets"]
    return draft.overlaid(demo, Origin("--demo"))


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")
