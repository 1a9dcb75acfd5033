"""Finds, by taking steps both ways, how far a model can be batched on this device."""

import copy
import functools
import importlib.util
import re
from dataclasses import replace

import numpy as np
import torch

from fedaudio.data.examples import Examples
from fedaudio.engines.base import Engine
from fedaudio.engines.checks import TOLERANCE, Results, disagreement
from fedaudio.engines.cohort.engine import Abilities, CohortEngine
from fedaudio.engines.cohort.plan import Padding
from fedaudio.engines.reference import ReferenceEngine
from fedaudio.experiment.schema import ClientSettings
from fedaudio.progress import say
from fedaudio.training.job import LocalJob, Turn
from fedaudio.training.module import Classifier
from fedaudio.training.weights import Weights

_TF32_TOLERANCE = 0.1
# Two batches of one size and differing lengths, and a short one: each kind of padding shows.
_SHARES_KEPT = np.array([1, 0.8, 0.5, 0.9, 0.6, 0.4, 0.55, 0.3, 0.3, 0.2, 0.25])
_CLIENTS = np.split(np.arange(len(_SHARES_KEPT)), [4, 8])
_TRAINING_HOOK = re.compile(
    r"configure_(optimizers|gradient)|optimizer_|backward|on_(fit|train|before|after)_"
)
_ON_A_GPU = {"kernels": "its Triton kernels", "graphs": "CUDA graphs", "tf32": "TF32"}


def checked_engine(module: Classifier, examples: Examples, device: str) -> CohortEngine | str:
    """The engine, or why there can be none."""
    for name in filter(_TRAINING_HOOK.match, dir(Classifier)):
        if getattr(type(module), name) is not getattr(Classifier, name):
            return f"cannot run this model: it has its own {name}"
    trial = _Trial(module, examples, device)
    if isinstance(abilities := trial.most_padding(), str):
        return abilities
    abilities = replace(abilities, large_predictions=trial.predicts_each_clip_alone())
    for ability, name in _ON_A_GPU.items() if device == "cuda" else ():
        if ability == "tf32" and not torch.backends.cudnn.allow_tf32:
            continue
        more = replace(abilities, **{ability: True})  # type: ignore[arg-type]
        if ability == "kernels" and not importlib.util.find_spec("triton"):
            say("Triton is not installed; the cohort engine is slower without it.", "yellow")
        elif fault := trial.fault(more):
            say(f"With {name}, the cohort engine {fault}; going on without.", "yellow")
        else:
            abilities = more
    return CohortEngine(module, device, abilities)


class _Trial:
    """Three clients of one step each, with clips cut to differing lengths. The reference is on the CPU."""

    def __init__(self, module: Classifier, examples: Examples, device: str) -> None:
        self._module, self._examples, self._device = module, examples, device
        self._weights, self._reference = Weights.of(module), ReferenceEngine(copy.deepcopy(module))
        self._expected = functools.cache(functools.partial(self._results, self._reference))

    def most_padding(self) -> Abilities | str:
        for frames in (True, False) if self._takes_any_length() else (False,):
            for rows in (True, False):
                if not (fault := self.fault(abilities := Abilities(Padding(rows, frames)))):
                    return abilities
        return str(fault)

    def fault(self, abilities: Abilities) -> str | None:
        engine, cut = CohortEngine(self._module, self._device, abilities), abilities.padding.frames

        def got(attempt: int) -> Results:
            for seed in (1, 2) if abilities.graphs else ():  # So that a replay is what is compared.
                engine.train(self._jobs(engine, self._clips(attempt, cut), seed))
            return self._results(engine, attempt, cut)

        tolerance = _TF32_TOLERANCE if abilities.tf32 else TOLERANCE
        return disagreement(lambda attempt: self._expected(attempt, cut), got, tolerance)

    def predicts_each_clip_alone(self) -> bool:
        clips, ids = self._clips(0, self._takes_any_length()), np.concatenate(_CLIENTS)
        predict = functools.partial(self._reference.predict, clips, weights=self._weights)
        return not disagreement(
            lambda _: [predict(ids)], lambda _: [torch.cat([predict(one) for one in ids[:, None]])]
        )

    def _takes_any_length(self) -> bool:
        try:
            self._expected(0, True)
        except Exception:
            return False
        return True

    def _clips(self, attempt: int, cut: bool) -> Examples:
        """Unless `cut`, each client keeps one clip whole, so that its batch is as long as a real one."""
        whole = self._examples
        ids = np.random.default_rng(attempt).integers(len(whole), size=len(_SHARES_KEPT))
        shares = _SHARES_KEPT.copy()
        if not cut:
            shares[[own[0] for own in _CLIENTS]] = 1
        lengths = np.ceil(whole.lengths[ids] * shares).astype(np.int64)
        return replace(whole, starts=whole.starts[ids], lengths=lengths, clips=ids, groups=whole.groups[ids])

    def _jobs(self, engine: Engine, clips: Examples, seed: int) -> list[LocalJob]:
        settings, turn = ClientSettings(lr=1, batch_size=4), Turn(self._weights.to(engine.device))
        return [
            LocalJob(clips, ids, np.zeros_like(ids), settings, seed + int(ids[0]), turn) for ids in _CLIENTS
        ]

    def _results(self, engine: Engine, attempt: int, cut: bool) -> Results:
        jobs = self._jobs(engine, clips := self._clips(attempt, cut), 0)
        deltas, buffers, losses, _ = engine.train(jobs)
        change = buffers - jobs[0].turn.start.buffers
        return [*deltas, change, losses, engine.predict(clips, np.arange(len(clips)), jobs[0].turn.start)]
