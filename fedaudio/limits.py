"""The largest inputs that are accepted. Each is far above real use, and beyond it lies a mistake."""

from typing import NamedTuple

from fedaudio.errors import UserError


class Limit(NamedTuple):
    most: int
    unit: str

    def check(self, amount: float, subject: object, remedy: str = "") -> None:
        if amount > self.most:
            raise UserError(f"{subject} is past the limit of {self.most:,} {self.unit}. {remedy}".strip())


CLIP_SECONDS = Limit(3600, "seconds in a clip")
CLIENTS = Limit(200_000, "clients")
CLASSES = Limit(2000, "classes")
CELLS = Limit(2000, "cells in a table")
RUNS = Limit(10_000, "runs in a sweep")
ROUNDS = Limit(10_000_000, "rounds")
EXTENDS = Limit(32, "files in a chain of extends")
