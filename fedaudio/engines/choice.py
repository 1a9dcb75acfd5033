"""Picks each model's engine, and says how many runs it has room for."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch

from fedaudio.data.cache import FeatureCache
from fedaudio.data.examples import Examples
from fedaudio.engines.base import Engine, with_twins
from fedaudio.engines.blueprint import blueprint
from fedaudio.engines.checks import twins_disagreement
from fedaudio.engines.reference import ReferenceEngine
from fedaudio.engines.together import Request
from fedaudio.errors import UserError
from fedaudio.progress import say
from fedaudio.training.module import Classifier
from fedaudio.workers import Workers

_RUNS_IN_A_COHORT, _CLIENTS_IN_A_COHORT = 32, 400
_CLIENTS_A_WORKER = 8


def capacity(batched: bool, workers: int) -> tuple[int, int]:
    """How many runs, and how many of their clients, fill the cohort engine or else the workers."""
    return (_RUNS_IN_A_COHORT, _CLIENTS_IN_A_COHORT) if batched else (workers, _CLIENTS_A_WORKER * workers)


def check_options(engine: str, device: str, workers: int | None) -> None:
    """Refuses what would be wrong on any machine."""
    for option, value, valid in (
        ("engine", engine, ("auto", "reference", "processes", "cohort")),
        ("device", device, ("auto", "cpu", "cuda")),
    ):
        if value not in valid:
            raise UserError(f"There is no {option} named {value}. Choose from: {', '.join(valid)}.")
    if workers is not None and workers < 1:
        raise UserError(f"There must be at least one worker, not {workers}.")
    if device == "cuda" and engine == "processes":
        raise UserError("The processes engine runs on the CPU only.")


class EngineChoice:
    """What was asked for. `auto` falls back and says why; an engine or device asked for by name fails."""

    def __init__(self, engine: str = "auto", device: str = "auto", workers: int | None = None) -> None:
        check_options(engine, device, workers)
        if device == "auto":
            device = "cuda" if engine != "processes" and torch.cuda.is_available() else "cpu"
        if device == "cuda" and not torch.cuda.is_available():
            raise UserError("The device cuda was asked for, but torch sees none.")
        self.engine, self.device, self.workers = engine, device, Workers(workers)
        self._engines: dict[str, Engine] = {}
        self._users: Counter[str] = Counter()

    @contextmanager
    def engine_for(self, module: Classifier, examples: Examples) -> Iterator[Engine]:
        """Runs whose modules differ only in their weights get the same engine."""
        try:
            key = blueprint(module)
        except Exception as error:
            if self.engine != "reference":
                self._fall_back(f"The model cannot be copied ({error})", "the reference engine")
            yield ReferenceEngine(module, self.device)
            return
        if key not in self._engines:
            self.close()
            self._engines[key] = self._start(module, examples)
        self._users[key] += 1
        try:
            yield self._engines[key]
        finally:
            self._users[key] -= 1

    def close(self) -> None:
        """Stops the engines that no run is using."""
        for key in [key for key in self._engines if not self._users[key]]:
            self._engines.pop(key).close()

    def has_room(self, requests: Sequence[Request]) -> bool:
        """Whether another run would be trained sooner beside these than after them."""
        if any(request.engine.name == "reference" for request in requests):
            return False
        runs, clients = capacity(requests[0].engine.name == "cohort", self.workers.count)
        room = FeatureCache().cap / 4  # Runs in progress hold their features in the cache, and in memory.
        if self.device == "cuda":
            room = min(2 * room, torch.cuda.get_device_properties().total_memory / 4)
        sets = [request.jobs[0].examples.features for request in requests]
        held = sum({features.folder: features.frames.nbytes for features in sets}.values())
        return (
            len(requests) < runs and sum(len(request.jobs) for request in requests) < clients and held < room
        )

    def _start(self, module: Classifier, examples: Examples) -> Engine:
        if self.engine == "reference":
            return ReferenceEngine(module, self.device)
        if self.engine == "cohort" or self.device == "cuda":
            return self._cohort(module, examples)
        return self._processes(module, examples)

    def _cohort(self, module: Classifier, examples: Examples) -> Engine:
        from fedaudio.engines.cohort.start import checked_engine

        if isinstance(engine := checked_engine(module, examples, self.device), Engine):
            return engine
        self._fall_back(f"The cohort engine {engine}", "the reference engine")
        return ReferenceEngine(module, self.device)

    def _processes(self, module: Classifier, examples: Examples) -> Engine:
        from fedaudio.engines.processes.engine import ProcessesEngine
        from fedaudio.engines.processes.twins import TWINS

        tuned = with_twins(module, TWINS)
        if fault := twins_disagreement(module, tuned, examples):
            self._fall_back(f"The tuned layers {fault}", "the model's own layers")
            tuned = module
        return ProcessesEngine(tuned, self.workers)

    def _fall_back(self, reason: str, fallback: str) -> None:
        if self.engine != "auto":
            raise UserError(f"{reason}. Use --engine reference.")
        say(f"{reason}; using {fallback}.", "yellow")
