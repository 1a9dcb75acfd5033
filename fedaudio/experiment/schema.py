"""What an experiment consists of."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
)

from fedaudio import limits
from fedaudio.components.aggregator import Aggregator
from fedaudio.components.algorithm import Algorithm
from fedaudio.components.base import Component, Options
from fedaudio.components.dataset import Dataset
from fedaudio.components.features import Features
from fedaudio.components.levels import count_of
from fedaudio.components.loss import Loss
from fedaudio.components.model import Model
from fedaudio.components.noise import Noise
from fedaudio.components.partitioner import Partitioner
from fedaudio.components.tracker import Tracker
from fedaudio.errors import UserError

Normalise = Literal["clip", "speaker", "none"]


def _distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    if len(set(values)) < len(values):
        raise ValueError("a value is listed twice")
    return values


class ClientSettings(Options):
    """Local training: the `client` table."""

    lr: PositiveFloat = 0.1
    batch_size: PositiveInt = 16
    epochs: PositiveInt = 1
    momentum: float = Field(default=0.0, ge=0, lt=1)
    weight_decay: NonNegativeFloat = 0.0
    balance_classes: bool = False
    lr_schedule: Literal["constant", "linear", "cosine", "exponential"] = "constant"
    final_lr_share: float = Field(default=0.1, gt=0, le=1)
    warmup_rounds: NonNegativeInt = 0


class FederationSettings(Options):
    """The `federation` table."""

    rounds: int = Field(default=100, gt=0, le=limits.ROUNDS.most)
    clients_per_round: int | float = 0.1
    eval_every: PositiveInt = 2

    @field_validator("clients_per_round", mode="before")
    @classmethod
    def _count_or_share(cls, value: Any) -> Any:
        if not ((type(value) is int and value >= 1) or (type(value) is float and 0 < value <= 1)):
            raise ValueError("should be a count, such as 7, or a share above 0 and up to 1.0")
        return value

    def cohort_size(self, population: int) -> int:
        wanted = self.clients_per_round
        if isinstance(wanted, float):
            return count_of(Fraction(str(wanted)), population)
        if wanted > population:
            raise UserError(f"federation.clients_per_round is {wanted}, but there are {population} clients.")
        return wanted


class ValidationSettings(Options):
    """The `validation` table."""

    share: float = Field(default=0.0, ge=0, le=0.5)
    """About this share of the training clips is held out, in whole speakers and sources."""
    noisy: bool = True
    """Whether it gets the training data's audio noise and label errors."""
    group_by: tuple[str, ...] = ()
    """Further columns, such as "site", whose values each stay on one side."""


class GeneralSettings(Options):
    """The keys outside any table."""

    plugins: tuple[Path, ...] = ()
    seeds: Annotated[tuple[NonNegativeInt, ...], Field(min_length=1), AfterValidator(_distinct)] = (0,)
    folds: Annotated[tuple[PositiveInt, ...], Field(min_length=1), AfterValidator(_distinct)] | None = None
    normalise: Normalise = "clip"
    targets: Annotated[tuple[Annotated[float, Field(gt=0, le=1)], ...], AfterValidator(_distinct)] = ()


SETTINGS: dict[str, type[Options]] = {
    "client": ClientSettings,
    "federation": FederationSettings,
    "validation": ValidationSettings,
}
"""The tables that choose no plugin."""


@dataclass(frozen=True)
class Experiment:
    """One setting, to be run for each fold and seed."""

    general: GeneralSettings
    dataset: Dataset
    partitioner: Partitioner
    noise: Mapping[str, Noise]
    features: Features
    model: Model
    loss: Loss
    client: ClientSettings
    algorithm: Algorithm
    aggregator: Aggregator
    federation: FederationSettings
    validation: ValidationSettings
    trackers: Mapping[str, Tracker]
    names: Mapping[str, str]
    """The plugin's name, for each table that holds one plugin."""

    def components(self) -> list[Component]:
        """Every plugin that has a part in the result."""
        return [*(getattr(self, table) for table in self.names), *self.noise.values()]

    def settings(self) -> dict[str, Any]:
        """Every key with its value, defaults included, as an experiment file would have them."""
        return {
            **_dump(self.general),
            **{table: {"name": name, **_dump(getattr(self, table))} for table, name in self.names.items()},
            "noise": {name: _dump(noise) for name, noise in self.noise.items()},
            **{table: _dump(getattr(self, table)) for table in SETTINGS},
            "trackers": {name: _dump(tracker) for name, tracker in self.trackers.items()},
        }


def _dump(options: Options) -> dict[str, Any]:
    return options.model_dump(mode="json", exclude_none=True)
