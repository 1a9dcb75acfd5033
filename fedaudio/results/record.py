"""A run's folder: the one source of every table and dashboard."""

import functools
import io
import json
import math
import os
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import tomli_w
from filelock import FileLock
from pydantic_core import from_json

from fedaudio.errors import UserError
from fedaudio.results.statistics import Curve
from fedaudio.storage import write_durably, write_text

if TYPE_CHECKING:
    from fedaudio.training.weights import Weights

FORMAT = 1

Line = dict[str, float]


@dataclass(frozen=True)
class RunRecord:
    folder: Path

    @property
    def id(self) -> str:
        return self.folder.name

    def config(self) -> dict[str, Any]:
        """config.toml: every setting, for this run's one fold and seed."""
        return self._read("config.toml", tomllib.loads)

    def facts(self) -> dict[str, Any]:
        """run.json: the status, and what the run found and ran on. Empty if it has not begun."""
        return self.read("run.json")

    def counts(self) -> dict[str, Any]:
        """counts.json: `clients` by class; after the last round, the test's `confusion` and `speakers`."""
        return self.read("counts.json")

    def rounds(self, most: int | None = None) -> list[Line]:
        """metrics.jsonl, less a last line that a kill cut short."""
        if not (self.folder / "metrics.jsonl").exists():
            return []
        return self._read("metrics.jsonl", functools.partial(_from_text, most=most))

    def curve(self) -> Curve:
        """The corpus's own metric, at each evaluation."""
        path = self.folder / "metrics.jsonl"
        status = path.stat() if path.exists() else None
        return _curve(self, status and (status.st_ino, status.st_size, status.st_mtime_ns))

    def summary(self) -> dict[str, Any]:
        """The status and, if the run finished, its scores, its costs and its rounds to each target."""
        facts = self.facts()
        summary = {"status": facts["status"], "metric": facts["metric"]}
        if facts["status"] != "finished":
            return summary
        curve = self.curve()
        for target in self.config()["targets"]:
            first = curve.first_round(target)
            summary[f"rounds_to_{100 * target:g}"] = first if math.isfinite(first) else None
        return summary | curve.scores()

    def picture(self, name: str) -> bytes:
        """A PNG file of the counts `clients` or `confusion`. It names no client."""
        from fedaudio.results.plots.matrices import client_classes, confusions
        from fedaudio.results.plots.style import encode

        counts, classes = self.counts()[name], self.facts()["classes"]
        if name == "clients":
            return encode(client_classes(counts, classes, "Who holds what, by true label"), "png")
        return encode(confusions({"": counts}, classes, "Test clips, after the last round"), "png")

    def begin(self, config: Mapping[str, Any], facts: Mapping[str, Any]) -> None:
        write_text(self.folder / "config.toml", tomli_w.dumps(config))
        (self.folder / "error.txt").unlink(missing_ok=True)
        self.note(**facts)

    def note(self, **facts: Any) -> None:
        self.update("run.json", **facts)

    def read(self, name: str) -> dict[str, Any]:
        """One of the record's JSON files; empty if it is not there."""
        if not (self.folder / name).exists():
            return {}
        contents = self._read(name, _from_object)
        check_format(contents, self)
        return contents

    def update(self, name: str, /, **values: Any) -> None:
        """A line for each key, so that long lists do not bury the rest."""
        contents = {"format": FORMAT} | self.read(name) | values
        lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in contents.items())
        write_text(self.folder / name, "{\n" + ",\n".join(lines) + "\n}\n")

    def lock(self) -> FileLock:
        """Held by whichever command is training the run."""
        return FileLock(self.folder / ".lock")

    def append(self, line: Line, durably: bool = False) -> None:
        with (self.folder / "metrics.jsonl").open("a") as file:
            file.write(_as_text([line]))
            if durably:
                file.flush()
                os.fsync(file.fileno())

    def replace_rounds(self, lines: Iterable[Line]) -> None:
        write_durably(self.folder / "metrics.jsonl", _as_text(lines).encode())

    def save_weights(self, weights: "Weights") -> None:
        import torch

        torch.save({name: flat.cpu().clone() for name, flat in vars(weights).items()}, packed := io.BytesIO())
        write_durably(self.folder / "model.pt", packed.getbuffer())

    def weights(self) -> "Weights":
        """model.pt: the weights that a finished run's final score is for."""
        import torch

        from fedaudio.training.weights import Weights

        return Weights(**torch.load(self.folder / "model.pt", weights_only=True))

    def damaged(self, name: str, cause: object) -> UserError:
        return UserError(
            f"{self.folder / name} is damaged ({cause}). Move its folder away to repeat the run."
        )

    def _read(self, name: str, parse: Callable[[str], Any]) -> Any:
        try:
            return parse((self.folder / name).read_text(encoding="utf-8-sig"))
        except (ValueError, FileNotFoundError) as error:
            raise self.damaged(name, error) from error


def check_format(contents: Mapping[str, Any], record: RunRecord) -> None:
    if contents["format"] > FORMAT:
        raise UserError(f"{record.folder} was written by a newer FedAudio. Upgrade to read it.")


@functools.lru_cache(maxsize=1024)
def _curve(record: RunRecord, _version: object) -> Curve:
    """Kept, because the tables, results.csv and the report all ask for it."""
    lines, facts = record.rounds(), record.facts()

    keys = set[str]().union(*lines)

    def column(key: str, among: list[Line]) -> np.ndarray | None:
        return np.array([line.get(key, 0) for line in among], float) if key in keys else None

    test = f"test/{facts.get('metric')}"
    scored = [index for index, line in enumerate(lines) if test in line]
    if facts.get("status") == "finished" and not (lines and test in lines[-1]):
        raise record.damaged("metrics.jsonl", "the last round is missing")
    evaluations, spent = [lines[index] for index in scored], {}
    for name in ("updates", "bytes"):
        if (costs := column(f"communication/{name}", lines)) is not None:
            spent[name] = costs.cumsum()[scored]
    if (epsilon := column("privacy/epsilon", lines)) is not None:
        spent["epsilon"] = np.maximum.accumulate(epsilon)[scored]
    return Curve(
        np.array([line["round"] for line in evaluations], int),
        np.array([line[test] for line in evaluations], float),
        column(f"validation/{facts.get('metric')}", evaluations),
        spent,
    )


def _from_object(text: str) -> dict[str, Any]:
    if not (isinstance(contents := json.loads(text), dict) and isinstance(contents.get("format"), int)):
        raise ValueError("it has no format number")
    return contents


def _from_text(text: str, most: int | None) -> list[Line]:
    # As one array, and by pydantic's parser, which is several times as fast as a `json.loads` for each line.
    lines = list(filter(str.strip, text.split("\n")[:-1]))
    return from_json("[" + ",\n".join(lines[:most]) + "]")


def _as_text(lines: Iterable[Line]) -> str:
    return "".join(json.dumps(line) + "\n" for line in lines)
