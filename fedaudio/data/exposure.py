"""The noise that one side of a split meets: each client's level, and the labels that result."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fedaudio.components.levels import deal
from fedaudio.components.noise import Noise
from fedaudio.data.clients import members
from fedaudio.errors import UserError
from fedaudio.randomness import keyed_rng


@dataclass(frozen=True, eq=False)
class Exposure:
    noise: Mapping[str, Noise]
    owners: np.ndarray
    """Each clip's client."""
    seed: int
    place: tuple[int | str, ...]
    """Tells this side's draws from those of other sides and folds."""

    @functools.cached_property
    def levels(self) -> dict[str, np.ndarray]:
        """For each noise model, each client's level, or NaN if it is spared."""
        population = int(self.owners.max()) + 1
        return {
            name: deal(model.groups(), population, keyed_rng(self.seed, "levels", name, *self.place))
            for name, model in self.noise.items()
        }

    def having(self, *methods: str) -> dict[str, Noise]:
        """The models that have any of these methods."""
        return {name: model for name, model in self.noise.items() if any(map(model.overrides, methods))}

    def corrupt_labels(self, labels: np.ndarray, classes: int) -> np.ndarray:
        given = labels.copy()
        for name, model in self.having("corrupt_labels").items():
            for client, (own, level) in enumerate(zip(members(self.owners), self.levels[name], strict=True)):
                if math.isnan(level):
                    continue
                rng = keyed_rng(self.seed, "label noise", name, *self.place, client)
                noisy = np.asarray(model.at(level).corrupt_labels(given[own], classes, rng))
                if (
                    noisy.shape != own.shape
                    or noisy.dtype.kind not in "iu"
                    or not 0 <= noisy.min() <= noisy.max() < classes
                ):
                    raise UserError(
                        f"{type(model).__name__} must give an integer below {classes} for each label."
                    )
                given[own] = noisy
        return given

    def facts(self, classes: int) -> dict[str, dict[str, object]]:
        return {
            name: {
                **describe(model, classes),
                "clients": int(np.isfinite(self.levels[name]).sum()),
                "level_by_client": [None if math.isnan(x) else x for x in self.levels[name].tolist()],
                "test": model.test,
            }
            for name, model in self.noise.items()
        }


def describe(model: Noise, classes: int) -> dict[str, float]:
    """What the model says of itself at its highest level. It may object to any of them."""
    levels = sorted({level for group in model.groups() for level in (group.low, group.high)})
    descriptions = [model.at(level).describe(classes) for level in levels]
    return descriptions[-1]
