"""A level of noise that differs from client to client, as in "0 to 30" or "30% at 10, 20% at 20"."""

import math
import re
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from pydantic import GetCoreSchemaHandler, ValidationError
from pydantic_core import CoreSchema, core_schema

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?"
_SHARE = r"(?P<share>\d+/[1-9]\d*|\d*\.\d+|\d+) ?(?P<percent>%)?"
_GROUP = re.compile(rf"(?:{_SHARE} at )?(?P<low>{_NUMBER})(?: to (?P<high>{_NUMBER}))?")
_FORMS = 'should be a number, a range such as "0.1 to 0.5", or shares such as "30% at 0.1, 20% at 0.5"'
_LONGEST = 2000


class Group(NamedTuple):
    """A share of the clients, whose levels are uniform from `low` to `high`."""

    share: Fraction
    low: float
    high: float


class PerClient:
    """Marks a noise model's level: `snr_db: Annotated[float, Field(le=100), PerClient]`.

    Users may then write a range or shares for it. The model's methods only ever see one client's number.
    """

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        as_it_is = core_schema.simple_ser_schema("any")
        return core_schema.no_info_wrap_validator_function(_validate, handler(source), serialization=as_it_is)


def _validate(value: Any, number: Callable[[Any], float]) -> float | str:
    if isinstance(value, list | tuple | dict):
        raise ValueError(_FORMS)
    if not isinstance(value, str):
        return number(value)
    text = ", ".join(" ".join(part.lower().split()) for part in value.split(","))
    for group in parse(text):
        for level in group.low, group.high:
            try:
                number(level)
            except ValidationError as error:
                raise ValueError(f"{level:g} {error.errors()[0]['msg'].removeprefix('Input ')}") from None
    return float(text) if re.fullmatch(_NUMBER, text) else text


def parse(level: float | str) -> list[Group]:
    if not isinstance(level, str):
        return [Group(Fraction(1), level, level)]
    if len(level) > _LONGEST:
        raise ValueError(f"should have at most {_LONGEST:,} characters")
    groups, parts = [], level.split(", ")
    for part in parts:
        match = _GROUP.fullmatch(part)
        if not match or (len(parts) > 1 and not match["share"]):
            raise ValueError(_FORMS)
        low, high = sorted([float(match["low"]), float(match["high"] or match["low"])])
        groups.append(Group(Fraction(match["share"] or 1) / (100 if match["percent"] else 1), low, high))
    if sum(group.share for group in groups) > 1:
        raise ValueError("the shares add up to more than 100%")
    return groups


def count_of(share: Fraction, population: int) -> int:
    """To the nearest, halves up, and at least one. In binary, 0.29 × 100 is below 29."""
    return max(math.floor(share * population + Fraction(1, 2)), 1)


def deal(groups: list[Group], population: int, rng: np.random.Generator) -> np.ndarray:
    """Each client's level, or NaN for those beyond the shares.

    No draw depends on the groups, so a larger share keeps a smaller one's clients.
    """
    order, places = rng.permutation(population), rng.random(population)
    levels, start, so_far = np.full(population, np.nan), 0, Fraction(0)
    for share, low, high in groups:
        if share:
            so_far += share
            own = order[start : max(count_of(so_far, population), start + 1)]
            levels[own] = np.minimum(low + (high - low) * places[own], high)
            start += len(own)
    return levels
