"""A run's folder: the one source of every table and dashboard."""

import json
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w
import torch

from fedaudio.errors import UserError
from fedaudio.storage import replacing, write_text
from fedaudio.training.weights import Weights

FORMAT = 1
LAST = 10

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
        if not (self.folder / "run.json").exists():
            return {}
        facts = self._read("run.json", json.loads)
        if facts["format"] > FORMAT:
            raise UserError(f"{self.folder} was written by a newer FedAudio. Upgrade to read it.")
        return facts

    def rounds(self) -> list[Line]:
        """metrics.jsonl, less a last line that a kill cut short."""
        if not (self.folder / "metrics.jsonl").exists():
            return []
        return self._read("metrics.jsonl", lambda text: [json.loads(line) for line in text.split("\n")[:-1]])

    def curve(self) -> dict[int, float]:
        """The corpus's own metric, by evaluated round."""
        key = f"test/{self.facts()['metric']}"
        return {int(line["round"]): line[key] for line in self.rounds() if key in line}

    def summary(self) -> dict[str, Any]:
        """The status and, if the run finished, its scores."""
        facts = self.facts()
        summary = {"status": facts["status"], "metric": facts["metric"]}
        if facts["status"] != "finished":
            return summary
        scores = list(self.curve().values())
        last = scores[-LAST:]
        return summary | {"final": scores[-1], "last10": sum(last) / len(last), "best": max(scores)}

    def begin(self, config: Mapping[str, Any], facts: Mapping[str, Any]) -> None:
        write_text(self.folder / "config.toml", tomli_w.dumps(config))
        (self.folder / "error.txt").unlink(missing_ok=True)
        self.note(format=FORMAT, **facts)

    def note(self, **facts: Any) -> None:
        write_text(self.folder / "run.json", json.dumps(self.facts() | facts, indent=1) + "\n")

    def append(self, line: Line) -> None:
        with (self.folder / "metrics.jsonl").open("a") as file:
            file.write(_as_text([line]))

    def keep_rounds(self, count: int) -> list[Line]:
        """Drops the lines after these, and returns the rest."""
        lines = self.rounds()[:count]
        write_text(self.folder / "metrics.jsonl", _as_text(lines))
        return lines

    def save_weights(self, weights: Weights) -> None:
        with replacing(self.folder / "model.pt") as temporary, temporary.open("wb") as file:
            torch.save({name: flat.cpu().clone() for name, flat in vars(weights).items()}, file)

    def weights(self) -> Weights:
        """model.pt: the weights that a finished run's final score is for."""
        return Weights(**torch.load(self.folder / "model.pt", weights_only=True))

    def _read(self, name: str, parse: Callable[[str], Any]) -> Any:
        path = self.folder / name
        try:
            return parse(path.read_text(encoding="utf-8"))
        except ValueError as error:
            raise UserError(
                f"{path} is damaged ({error}). Move its folder away to repeat the run."
            ) from error


def _as_text(lines: Iterable[Line]) -> str:
    return "".join(json.dumps(line) + "\n" for line in lines)
