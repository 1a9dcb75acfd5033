"""FedAudio's orchestrator on its default engine, normalisation and all of its scores included."""

import dataclasses
from contextlib import closing

import numpy as np

import fedaudio
from fedaudio.data.cache import FeatureSet
from fedaudio.data.examples import Examples
from fedaudio.data.split import FederatedData
from fedaudio.engines.choice import EngineChoice
from fedaudio.experiment.table import load_table
from fedaudio.orchestrator import orchestrate
from fedaudio.training.weights import Weights

from ..stock import StockNetwork, initialised
from ..workloads import BATCH, EVAL_EVERY, LR, Stopwatch, Workload, from_command_line


def main(workload: Workload, cores: int) -> None:
    class GivenCohorts(fedaudio.Algorithm):
        def round(self, federation: fedaudio.Federation) -> None:
            federation.server_step(
                federation.aggregate(federation.train(workload.cohorts[self.context.round - 1]))
            )
            watch.trained()

    settings = {
        "model": {"dropout": workload.dropout},
        "client": {"lr": LR, "batch_size": BATCH},
        "federation": {"rounds": len(workload.cohorts), "eval_every": EVAL_EVERY},
    }
    experiment = dataclasses.replace(load_table(settings).cells[0].experiment, algorithm=GivenCohorts())
    features, rows = FeatureSet(workload.folder), np.concatenate(workload.clients)
    train, test = (Examples.cut(features, side, [], "clip") for side in (rows, workload.test))
    labels = workload.labels[rows], workload.labels[workload.test]
    data = FederatedData(train, test, workload.clients, *labels, workload.classes)

    with (
        closing(
            EngineChoice("processes" if workload.device == "cpu" else "cohort", workload.device, cores)
        ) as choice,
        orchestrate(experiment, data, 0, choice) as orchestrator,
    ):
        orchestrator.federation.weights = Weights.of(initialised(StockNetwork(workload), workload.device)).to(
            workload.device
        )
        watch = Stopwatch()
        for number in range(1, len(workload.cohorts) + 1):
            if (loss := orchestrator.run_round(number).get("test/loss")) is not None:
                watch.tested(loss)
    watch.save(workload)


if __name__ == "__main__":
    main(*from_command_line())
