"""Times what a run does besides federated training, each stage beside a plain way of doing it."""

import dataclasses
import functools
import statistics
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
import typer
from lightning.fabric.loggers import CSVLogger
from torchmetrics import MetricCollection
from torchmetrics.classification import MulticlassAccuracy, MulticlassF1Score

from fedaudio.data.cache import FeatureSet
from fedaudio.data.examples import Examples
from fedaudio.data.split import FederatedData
from fedaudio.engines.choice import EngineChoice
from fedaudio.engines.together import run_together
from fedaudio.experiment.table import load_table
from fedaudio.orchestrator import Orchestrator, isolated, orchestrate
from fedaudio.results.checkpoint import Checkpoint
from fedaudio.results.record import RunRecord
from fedaudio.training.evaluation import clip_probabilities, score

from . import stock, workloads
from .timing import compared, cpu, table, wall

CLIPS, CLASSES, CLIPS_A_CLIENT = 2000, 35, 40


def main() -> None:
    """Time scoring, checkpoints, logging, centralized training, and variants of a round."""
    with tempfile.TemporaryDirectory() as name, closing(EngineChoice("processes")) as choice:
        folder, shape = Path(name), workloads.speech_commands()
        workloads.write(dataclasses.replace(shape, client_sizes=[CLIPS], test_clips=1, cohort=1), folder)
        print(f"{choice.workers.count} cores; torch {torch.__version__}. Synthetic features and audio.")
        with isolated():
            rows = [*scoring(), *checkpoints(folder, choice), *logging(folder)]
        print(table(["Stage", "FedAudio, ms", "Plain, ms", "Speed-up"], rows), flush=True)
        print(
            table(
                ["Centralized epoch", "FedAudio, ms", "Plain loop, ms", "Speed-up"],
                list(centralized(folder, choice)),
            )
        )
        print(
            table(["A round of 20 clients of 40 clips", "ms", "Against the first"], variants(folder, choice)),
            flush=True,
        )


@contextmanager
def running(
    folder: Path, choice: EngineChoice, clients: int, settings: dict[str, Any]
) -> Iterator[Orchestrator]:
    """The clients' examples go round and round the same frames, so a large population needs no large file."""
    rows, features = np.arange(clients * CLIPS_A_CLIENT), FeatureSet(folder)
    train, test = (Examples.cut(features, side, [], "clip") for side in (rows % CLIPS, rows[:1]))
    data = FederatedData(train, test, np.split(rows, clients), rows % CLASSES, rows[:1], CLASSES)
    base = {"federation": {"rounds": 999, "eval_every": 999, "clients_per_round": 20}}
    with orchestrate(load_table(base, settings).cells[0].experiment, data, 0, choice) as orchestrator:
        yield orchestrator


def scoring() -> Iterator[list[str]]:
    metrics = MetricCollection([MulticlassAccuracy(CLASSES, average="micro"), MulticlassF1Score(CLASSES)])

    def ours(logits: torch.Tensor, labels: torch.Tensor) -> None:
        score(clip_probabilities(logits, np.arange(len(labels))), labels.numpy())

    def plain(logits: torch.Tensor, labels: torch.Tensor) -> None:
        metrics.reset()
        metrics.update(logits, labels)
        metrics.compute()
        torch.nn.functional.cross_entropy(logits, labels)

    for clips in (1025, 11_005):
        given = torch.randn(clips, CLASSES), torch.randint(CLASSES, [clips])
        own, theirs = (cpu(functools.partial(way, *given)) for way in (ours, plain))
        yield compared(f"Scores of {clips:,} clips' logits", own, theirs, digits=2)


def checkpoints(folder: Path, choice: EngineChoice) -> Iterator[list[str]]:
    for clients in (72, 2112):
        with running(folder, choice, clients, {}) as run:
            ours = functools.partial(Checkpoint(RunRecord(folder), run.federation).save, 1)
            plain = functools.partial(torch.save, run.engine.module.state_dict(), folder / "plain.pt")
            yield compared(f"A checkpoint, {clients:,} clients", cpu(ours), cpu(plain), digits=2)


def logging(folder: Path) -> Iterator[list[str]]:
    line = dict.fromkeys(("round", "seconds", "train/loss", "test/loss", "test/accuracy", "test/f1"), 1 / 3)
    for rounds in (200, 5000):
        logger = CSVLogger(folder, flush_logs_every_n_steps=1)
        ours = sum(wall(RunRecord(folder).append, line) for _ in range(rounds))
        plain = sum(wall(logger.log_metrics, line, step) for step in range(rounds))
        yield compared(f"Logging {rounds:,} rounds", ours, plain, digits=2)


def centralized(folder: Path, choice: EngineChoice) -> Iterator[list[str]]:
    def epoch(clients: int) -> None:
        with running(folder, choice, clients, {"algorithm.name": "centralized"}) as run:
            run.run_round(1)

    def ours(clients: int, runs: int) -> float:
        with isolated():
            return wall(run_together, [functools.partial(epoch, clients)] * runs, choice.has_room) / runs

    workload, cores = workloads.Workload(folder), choice.workers.count
    network = stock.StockNetwork(workload)
    ours(20, cores)
    stock.train_client(network, workload, 0)
    for clients in (50, 500):
        workload.clients = [np.arange(clients * CLIPS_A_CLIENT) % CLIPS]
        plain = wall(stock.train_client, network, workload, 0)
        for runs, name in ((1, "one run"), (cores, f"each of {cores} runs")):
            yield compared(f"{clients * CLIPS_A_CLIENT:,} clips, {name}", ours(clients, runs), plain)


def variants(folder: Path, choice: EngineChoice) -> list[list[str]]:
    cases = [(2112, "fedavg"), (21_120, "fedavg"), (2112, "fedprox"), (2112, "scaffold")]
    times: dict[tuple[int, str], list[float]] = {case: [] for case in cases}
    for clients, algorithm in cases * 3:
        with running(folder, choice, clients, {"algorithm.name": algorithm}) as run:
            times[clients, algorithm] += [wall(run.run_round, number) for number in range(1, 13)][2:]
    medians = [statistics.median(own) for own in times.values()]
    return [
        [f"`{algorithm}`, {clients:,} clients in all", f"{1e3 * seconds:.0f}", f"{seconds / medians[0]:.2f}×"]
        for (clients, algorithm), seconds in zip(cases, medians, strict=True)
    ]


if __name__ == "__main__":
    typer.run(main)
