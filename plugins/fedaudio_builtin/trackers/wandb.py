import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, ClassVar

import fedaudio
from fedaudio_builtin.trackers import wandb_sender

_QUIET_SECONDS = 10


class WeightsAndBiases(fedaudio.Tracker):
    """Reports to Weights & Biases: online if you are logged in, otherwise offline in the run's folder."""

    project: str = "fedaudio"
    """The W&B project."""
    entity: str | None = None
    """The W&B team or user. By default, your own."""

    def track(self, run: "fedaudio.RunRecord", rounds: Iterator[dict[str, float]]) -> None:
        if os.environ.get("WANDB_MODE") == "disabled":
            return
        sender, folder = _Sender.of(self), str(run.folder)
        sender.send(folder=folder, begin="run", **self.model_dump())
        for line in rounds:
            sender.send(folder=folder, line=line)
        sender.send(folder=folder)

    def end(self, results: "fedaudio.Results") -> None:
        try:
            for run in results.records:
                if self._was_cut_off(run):
                    self.track(run, iter(run.rounds()))
            if sender := _Sender.running.get(self):
                sender.send(folder=str(results.out), begin="sweep", **self.model_dump())
        finally:
            if sender := _Sender.running.pop(self, None):
                sender.close()

    def _was_cut_off(self, run: "fedaudio.RunRecord") -> bool:
        """Whether the run is over, but a kill or a fault kept W&B from getting all of it."""
        sender = _Sender.running.get(self)
        return (
            not (sender and str(run.folder) in sender.folders)
            and not (run.folder / wandb_sender.SENT).exists()
            and run.facts()["status"] in ("finished", "diverged")
            and run.config()["trackers"].get("wandb") == self.model_dump(exclude_none=True)
        )


class _Sender:
    """The process that talks to W&B. In this one, its work would hold the interpreter lock, and training."""

    running: ClassVar[dict[WeightsAndBiases, "_Sender"]] = {}
    _starting = threading.Lock()

    @classmethod
    def of(cls, tracker: WeightsAndBiases) -> "_Sender":
        with cls._starting:
            if tracker not in cls.running:
                cls.running[tracker] = cls()
            return cls.running[tracker]

    def __init__(self) -> None:
        self.folders: set[str] = set()
        self._writing = threading.Lock()
        self._process = subprocess.Popen(
            # As a file, since its package would import torch; with -P, so that this file does not hide W&B.
            [sys.executable, "-P", wandb_sender.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={"WANDB_ERROR_REPORTING": "false", **os.environ, "PYTHONIOENCODING": "utf-8"},
            encoding="utf-8",
            errors="replace",
            bufsize=1,
        )
        self._relay = threading.Thread(target=self._relay_messages, daemon=True)
        self._relay.start()

    def send(self, **message: Any) -> None:
        assert self._process.stdin
        self.folders.add(message["folder"])
        with self._writing, suppress(OSError):  # If it has died, `close` says so, once.
            self._process.stdin.write(json.dumps(message) + "\n")

    def close(self) -> None:
        assert self._process.stdin
        try:
            with suppress(OSError):
                self._process.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_QUIET_SECONDS)
            if self._process.poll() is None:
                fedaudio.say(
                    "Training is over, and W&B is catching up. If you stop it, the same command goes on."
                )
            if status := self._process.wait():
                raise RuntimeError(
                    f"its process ended with status {status}. The same command sends the rest."
                )
        finally:
            self._process.kill()
            self._relay.join(1)

    def _relay_messages(self) -> None:
        assert self._process.stdout
        with self._process.stdout as messages:
            for message in messages:
                fedaudio.say(message.rstrip(), "yellow")
