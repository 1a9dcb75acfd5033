import inspect
from fractions import Fraction
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from pydantic import Field, SerializerFunctionWrapHandler, field_validator, model_serializer
from torch import Tensor

from fedaudio.components.corpus import Corpus
from fedaudio.components.files import NeedsFiles
from fedaudio.components.levels import Group, PerClient, parse


class Noise(NeedsFiles):
    """Corrupts clients' audio, labels or updates, or keeps them from a round. Override what applies."""

    share: float = Field(default=1.0, ge=0, le=1)
    """The share of the clients that it reaches. The others are spared."""
    test: bool = False
    """Corrupt the test audio too. Only for noise that changes audio."""

    def corrupt_audio(self, waveform: Tensor, rng: Generator) -> Tensor:
        """A noisy copy of one clip. `rng` is keyed by the seed and the clip."""
        return waveform

    def corrupt_labels(self, labels: np.ndarray, classes: int, rng: Generator) -> np.ndarray:
        """A noisy copy of one client's labels, one a clip. `rng` is keyed by the seed and the client."""
        return labels

    def corrupt_update(self, update: Tensor, rng: Generator) -> Tensor:
        """What a client sends for its update, [parameters]. `rng` is keyed by the seed, round and client."""
        return update

    def drops_out(self, rng: Generator) -> bool:
        """Whether a client misses this round. `rng` is keyed by the seed, round and client."""
        return False

    def for_corpus(self, corpus: Corpus) -> Self:
        """A copy with its options fitted to the corpus, such as to the order of its classes."""
        return self

    def describe(self, classes: int) -> dict[str, float]:
        """Facts for the run record. Called before any work: raise UserError if the options cannot be met."""
        return {}

    @classmethod
    def overrides(cls, method: str) -> bool:
        return getattr(cls, method) is not getattr(Noise, method)

    @classmethod
    def level_option(cls) -> str | None:
        """The option that is marked PerClient. Not cached: a class reaches a worker before its fields."""
        marked = [name for name, field in cls.model_fields.items() if PerClient in field.metadata]
        if len(marked) > 1:
            raise TypeError(f"{cls.__name__} marks {' and '.join(marked)} as PerClient, but has one level.")
        return marked[0] if marked else None

    def groups(self) -> list[Group]:
        """Which shares of all the clients get which levels. A model without a level counts as level 1."""
        option, reached = self.level_option(), Fraction(str(self.share))
        groups = parse(getattr(self, option) if option else 1.0)
        return [group._replace(share=group.share * reached) for group in groups]

    @property
    def is_uniform(self) -> bool:
        """Whether every client gets the same level."""
        share, low, high = self.groups()[0]
        return share == 1 and low == high

    def at(self, level: float) -> Self:
        """The model as a client at this level gets it."""
        option = self.level_option()
        own = {option: float(level)} if option else {}
        return self.model_copy(update={"share": 1.0, "test": False, **own})

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        super().__pydantic_init_subclass__(**kwargs)
        cls.level_option()
        if taken := Noise.model_fields.keys() & inspect.get_annotations(cls):
            raise TypeError(
                f"Every noise model has the option {min(taken)}: {cls.__name__} needs another name."
            )

    @field_validator("test")
    @classmethod
    def _audio_alone(cls, test: bool) -> bool:
        if test and not cls.overrides("corrupt_audio"):
            raise ValueError("this noise changes no audio, and test labels are always the true ones")
        return test

    @model_serializer(mode="wrap")
    def _own_options_first(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """The common options go last, and only where they are used, to keep names and tables short."""
        options = dump(self)
        for name, field in Noise.model_fields.items():
            if (value := options.pop(name, field.default)) != field.default:
                options[name] = value
        return options
