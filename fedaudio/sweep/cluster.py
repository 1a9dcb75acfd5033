"""A sweep as Ray tasks, each a batch of runs. Ray places them, and repeats those of a node that is lost."""

import itertools
import logging
import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib.util import find_spec
from typing import Any, NamedTuple
from unittest import mock

import cloudpickle

from fedaudio.engines.choice import EngineChoice, capacity
from fedaudio.errors import UserError
from fedaudio.progress import progress
from fedaudio.results.record import Line
from fedaudio.results.tracking import Tracking
from fedaudio.sweep.execution import Sweep, is_over
from fedaudio.sweep.facts import note_plan
from fedaudio.sweep.runs import Run
from fedaudio.sweep.scheduling import announce, execute_all, work_a_round
from fedaudio.sweep.stopping import GRACE_SECONDS, Stop

_RETRIES = 20
_SECONDS_BETWEEN_LOOKS = 1


class Place(NamedTuple):
    """What one task gets."""

    device: str
    cores: int
    how_many: int
    """How many such places the cluster has now."""


@contextmanager
def private_ray() -> Iterator[None]:
    """A Ray that is started in here listens on loopback alone, and reports to nobody."""
    quiet = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    quiet["RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO"] = "0"  # Or it warns of a change that is nothing to us.
    with (
        mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        # Even with the dashboard off, its server asks the cloud providers' metadata services where it runs.
        mock.patch("ray._private.node.Node.start_api_server"),
        mock.patch.dict(os.environ, quiet),
    ):
        yield


@contextmanager
def connected(address: str) -> Iterator[None]:
    if not find_spec("ray"):
        raise UserError("--ray needs Ray, and so Python 3.14. Install it with: pip install 'fedaudio[ray]'")
    with ExitStack() as stack:
        if address == "local":
            stack.enter_context(private_ray())
        import ray

        if not ray.is_initialized():
            options: dict[str, Any] = {"include_dashboard": False} if address == "local" else {}
            try:
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
            except (ConnectionError, ValueError, RuntimeError) as error:
                raise UserError(f"No Ray cluster answers at {address}: {error}") from error
            stack.callback(ray.shutdown)
        yield


def place_on(nodes: Sequence[dict[str, float]], engine: str, device: str, workers: int | None) -> Place:
    """A GPU with its share of the cores; without GPUs, a node. `nodes` holds each one's resources."""
    with_gpus = [node for node in nodes if node.get("GPU") and node.get("CPU")]
    if device == "auto":
        device = "cuda" if with_gpus and engine != "processes" else "cpu"
    usable = with_gpus if device == "cuda" else [node for node in nodes if node.get("CPU")]
    shares = [node["CPU"] / (node["GPU"] if device == "cuda" else 1) for node in usable]
    cores = workers or max(int(min(shares, default=1)), 1)
    fitting = [min(node["CPU"] // cores, node["GPU"] if device == "cuda" else math.inf) for node in usable]
    if not sum(fitting):
        wanted = f"{'a GPU and ' if device == 'cuda' else ''}{cores} {'core' if cores == 1 else 'cores'}"
        raise UserError(f"No node of the Ray cluster has {wanted}.")
    return Place(device, cores, int(sum(fitting)))


def batched(runs: Sequence[Run], place: Place) -> Iterator[list[Run]]:
    """As many neighbours as would train side by side, unless that would leave a place idle."""
    most_runs, most_clients = capacity(place.device == "cuda", place.cores)
    for _, group in itertools.groupby(runs, lambda run: run.fingerprint):
        own = list(group)
        cohort = max(run.split.experiment.federation.cohort_size(run.split.population) for run in own)
        size = min(most_runs, math.ceil(most_clients / cohort), math.ceil(len(runs) / place.how_many))
        yield from (own[start : start + size] for start in range(0, len(own), size))


def execute_on_ray(runs: list[Run], sweep: Sweep, engine: str, device: str, workers: int | None) -> None:
    import ray

    place = place_on([node["Resources"] for node in ray.nodes() if node["Alive"]], engine, device, workers)
    task = ray.remote(_execute_batch).options(
        num_cpus=place.cores, num_gpus=int(place.device == "cuda"), max_retries=_RETRIES
    )
    tasks = {task.remote(_packed(batch), sweep.table, engine, place): batch for batch in batched(runs, place)}
    work = sum(work_a_round(run) * run.split.experiment.federation.rounds for run in runs)
    with progress(f"All {len(runs)} runs, on Ray", work) as advance, ExitStack() as stack:
        followers = {run.record: stack.enter_context(_Follower(run, sweep.tracking, advance)) for run in runs}
        ended = itertools.count(1)
        try:
            while tasks:
                for done in ray.wait(list(tasks), timeout=_SECONDS_BETWEEN_LOOKS)[0]:
                    for run in _collected(done, tasks.pop(done), sweep.table):
                        followers.pop(run.record).finish()
                        announce(run, f"[{next(ended)}/{len(runs)}]")
                for follower in followers.values():
                    follower.catch_up()
        finally:
            for pending in tasks:
                ray.cancel(pending)  # It arrives as Ctrl-C does.
            if tasks:
                ray.wait(list(tasks), num_returns=len(tasks), timeout=GRACE_SECONDS)


def _packed(batch: list[Run]) -> bytes:
    """Without trackers. Ray's own copy of cloudpickle would not send a user's plugin files whole."""
    light = []
    for run in batch:
        experiment = replace(run.split.experiment, trackers={})
        cell = replace(run.cell, experiment=experiment, baseline=None)
        light.append(replace(run, cell=cell, split=replace(run.split, experiment=experiment)))
    return cloudpickle.dumps(light)


def _collected(task: Any, batch: list[Run], table: str) -> list[Run]:
    """If the task itself failed, so did the runs that it had not ended."""
    import ray

    try:
        ray.get(task)
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", None) or error
        for run in [run for run in batch if not is_over(run.record)]:
            note_plan(run, table)
            run.record.note(status="failed", message=f"On its Ray node: {cause}")
    return batch


def _execute_batch(pickled: bytes, table: str, engine: str, place: Place) -> None:
    runs: list[Run] = cloudpickle.loads(pickled)
    if not (folder := runs[0].record.folder).is_dir():
        raise UserError(f"{folder} is not there. --out must be on storage that every node shares.")
    with (stop := Stop()).listening():
        execute_all(
            runs, Sweep(table, Tracking(folder, []), stop), EngineChoice(engine, place.device, place.cores)
        )


class _Follower(ExitStack):
    """Passes a remote run's saved rounds from its record to the trackers, which stay on this machine."""

    def __init__(self, run: Run, tracking: Tracking, advance: Callable[[float], None]) -> None:
        super().__init__()
        self._run, self._tracking, self._advance = run, tracking, advance
        self._before, self._sent = run.record.facts(), 0
        self._send: Callable[[list[Line]], None] | None = None

    def catch_up(self) -> None:
        facts = self._run.record.facts()
        if facts != self._before and facts.get("saved_rounds", 0) > self._sent:
            self._pass_on(facts["saved_rounds"])

    def finish(self) -> None:
        self._pass_on(None if is_over(self._run.record) else self._run.record.facts().get("saved_rounds", 0))
        self.close()

    def _pass_on(self, until: int | None) -> None:
        run = self._run
        self._send = self._send or self.enter_context(
            self._tracking.feed(run.split.experiment.trackers, run.record)
        )
        self._send(lines := run.record.rounds()[self._sent : until])
        self._sent += len(lines)
        self._advance(len(lines) * work_a_round(run))
