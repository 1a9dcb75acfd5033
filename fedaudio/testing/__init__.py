"""Checks for plugins, and a tiny federation to try them in. docs/testing.md shows how.

PYTEST_DONT_REWRITE: a test module may import this one and then name it in `pytest_plugins`.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import pytest

from fedaudio.components.base import Component
from fedaudio.registry import KINDS
from fedaudio.testing import alone, training
from fedaudio.testing.tiny import TinyFederation, kind_of

__all__ = ["TinyFederation", "checks", "tiny_federation"]

_CALLS = alone.options, alone.shapes, alone.determinism, alone.inputs_unchanged
_ROUNDS = training.trains, training.same_run_twice, training.resume
_ENGINES = training.processes_engine, training.cohort_engine
_CHECKS: dict[str, tuple[Callable[..., None], ...]] = {
    "dataset": _CALLS,
    "partitioner": _CALLS,
    "noise": (*_CALLS, training.trains),
    "features": (*_CALLS, alone.batch_independence, alone.frame_rate),
    "model": (*_CALLS, alone.batch_independence, *_ROUNDS, *_ENGINES),
    "loss": (*_CALLS, alone.batch_independence, training.trains, *_ENGINES),
    "algorithm": (alone.options, training.weights_unchanged, *_ROUNDS, *_ENGINES),
    "aggregator": (*_CALLS, *_ROUNDS, *_ENGINES),
    "trackers": (alone.options, training.tracks),
}
assert _CHECKS.keys() == KINDS.keys()


def checks(cls: type[Component], engines: bool = True) -> list[Callable[..., None]]:
    """Every check for this kind of plugin, to be called as `check(plugin, settings=None)`.

    Without `engines`, the two slow ones, which compare the engines, are left out.
    """
    return [check for check in _CHECKS[kind_of(cls)] if engines or check not in _ENGINES]


@pytest.fixture
def tiny_federation() -> Iterator[Callable[..., TinyFederation]]:
    """Takes the arguments of TinyFederation, and closes each one when the test ends."""
    with ExitStack() as stack:

        def start(*plugins: Component, **keywords: Any) -> TinyFederation:
            return stack.enter_context(TinyFederation(*plugins, **keywords))

        yield start
