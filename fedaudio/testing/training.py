"""Checks that take a plugin through the rounds of the tiny federation."""

import copy
import tempfile
from pathlib import Path

import pytest
from torch import Tensor

from fedaudio.components.base import Component
from fedaudio.components.tracker import Tracker
from fedaudio.engines.checks import ATTEMPTS
from fedaudio.errors import UserError
from fedaudio.orchestrator import Diverged
from fedaudio.results.checkpoint import Checkpoint
from fedaudio.results.record import RunRecord
from fedaudio.sweep.api import run
from fedaudio.testing.alone import same
from fedaudio.testing.tiny import Settings, TinyFederation, tiny_experiment

_ROUNDS_COMPARED = 2  # State that an algorithm keeps first has an effect in the second.
_ONE_STEP = {"federation.rounds": 1, "client.batch_size": 16, "client.epochs": 1}
_TOLERANCE, _ROUNDING = 1e-3, 2e-7


def trains(plugin: Component, settings: Settings = None) -> None:
    """The rounds move the weights, and leave them finite."""
    with TinyFederation(plugin, settings=settings) as tiny:
        start = tiny.federation.weights.parameters.clone()
        try:
            tiny.run()
        except Diverged as error:
            raise AssertionError(f"With {type(plugin).__name__}, {error}.") from error
        moved = not same(start, tiny.federation.weights.parameters)
    assert moved, f"With {type(plugin).__name__}, the weights never move."


def same_run_twice(plugin: Component, settings: Settings = None) -> None:
    """The same seed gives the same bits."""
    outcomes = []
    for _ in range(2):
        with TinyFederation(plugin, settings=settings) as tiny:
            outcomes.append((tiny.run(), tiny.federation.weights))
    assert same(*outcomes), (
        f"With {type(plugin).__name__}, two runs of one seed differ. "
        "Draw from `self.context.rng()` or from torch, and keep nothing outside `federation.state`."
    )


def weights_unchanged(plugin: Component, settings: Settings = None) -> None:
    """It replaces `federation.weights`, and never changes them in place: others may have kept them."""
    with TinyFederation(plugin, settings=settings) as tiny:
        for _ in range(tiny.experiment.federation.rounds):
            before = copy.deepcopy(kept := tiny.federation.weights)
            tiny.run(1)
            assert same(kept, before), f"{type(plugin).__name__} changed federation.weights in place."


def resume(plugin: Component, settings: Settings = None) -> None:
    """A run continued from its checkpoint halfway has the same bits as one that never stopped."""
    with tempfile.TemporaryDirectory() as folder:
        record = RunRecord(Path(folder))
        with TinyFederation(plugin, settings=settings) as whole:
            for line in whole.run(whole.experiment.federation.rounds // 2):
                record.append(line)
            Checkpoint(record, whole.federation).save(whole.round)
            expected = whole.run(), whole.federation.weights
        with TinyFederation(plugin, settings=settings) as resumed:
            resumed.round = len(Checkpoint(record, resumed.federation).restore())
            got = resumed.run(), resumed.federation.weights
    assert same(got, expected), (
        f"With {type(plugin).__name__}, a resumed run differs from an unbroken one. "
        "Keep what lasts from round to round in `federation.state` or `federation.client_state`."
    )


def processes_engine(plugin: Component, settings: Settings = None) -> None:
    """Worker processes give what the reference engine does."""
    _agrees_with_reference(plugin, settings, "auto")  # `auto` may leave out the tuned layers.


def cohort_engine(plugin: Component, settings: Settings = None) -> None:
    """The cohort engine, on the CPU, gives what the reference does. Skipped if it declines the plugin."""
    try:
        _agrees_with_reference(plugin, settings, "cohort")
    except UserError as error:
        if not str(error).startswith("The cohort engine"):
            raise
        reason = str(error).removesuffix(" Use --engine reference.")
        pytest.skip(f"On a GPU, {type(plugin).__name__} runs on the reference engine. {reason}")


def tracks(plugin: Tracker, settings: Settings = None) -> None:
    """It reads every round of a real run, and changes neither the lines nor the record."""
    name = type(plugin).__name__
    with tempfile.TemporaryDirectory() as out, tiny_experiment() as experiment:
        results = run(experiment, set=settings, out=out, engine="reference", workers=2, report=False)
        record = results.records[0]
        before = record.config(), record.facts(), record.rounds()
        plugin.track(record, rounds := iter(lines := record.rounds()))
        assert next(rounds, None) is None, f"{name}.track returned before the last round."
        assert lines == before[2], f"{name}.track changed the lines that it was given."
        plugin.end(results)
        assert (record.config(), record.facts(), record.rounds()) == before, f"{name} changed the record."


def _agrees_with_reference(plugin: Component, settings: Settings, engine: str) -> None:
    def change(engine: str, seed: int, settings: Settings, nudge: float = 0) -> Tensor:
        with TinyFederation(plugin, settings=settings, engine=engine, seed=seed) as tiny:
            start = tiny.federation.weights.parameters.mul_(1 + nudge).clone()
            tiny.run(min(_ROUNDS_COMPARED, tiny.experiment.federation.rounds))
            return tiny.federation.weights.parameters - start

    def gap(got: Tensor, expected: Tensor) -> float:
        return float((got - expected).norm() / expected.norm().clamp(min=1e-30))

    for seed in range(ATTEMPTS):
        expected = change("reference", seed, settings)
        if (error := gap(change(engine, seed, settings), expected)) <= _TOLERANCE:
            return
        # A deep network with BatchNorm magnifies rounding so fast that only its first step can be compared.
        if gap(change("reference", seed, settings, _ROUNDING), expected) > _TOLERANCE:
            settings = {**(settings or {}), **_ONE_STEP}
    raise AssertionError(
        f"With {type(plugin).__name__}, this engine differs from the reference by {error:.0e}. "
        "A step must keep nothing from client to client, and must weigh its rows by `batch.weights`."
    )
