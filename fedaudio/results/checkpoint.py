"""What a run continues from.

checkpoint.pt names a file in clients/ for each client that has state. New files are written before it is
replaced and old ones are deleted afterwards, so a kill at any moment leaves one whole checkpoint.
"""

import shutil
from pathlib import Path
from typing import Any

import torch

from fedaudio.errors import UserError
from fedaudio.federation import Federation
from fedaudio.results.record import FORMAT, Line, RunRecord
from fedaudio.storage import replacing


class Checkpoint:
    def __init__(self, record: RunRecord, federation: Federation) -> None:
        self._record, self._federation = record, federation
        self._path, self._folder = record.folder / "checkpoint.pt", record.folder / "clients"
        self._written: dict[int, int] = {}
        """The round in which each client's state was last written."""

    def save(self, round: int, final: bool = False) -> None:
        """A run does not go on from its `final` round, so that leaves out the clients' state."""
        clients = self._federation.client_state
        changed = {} if final else clients.take_changes()
        for client, value in changed.items():
            self._folder.mkdir(exist_ok=True)
            _write(self._file(client, round), value)
        written = self._written | dict.fromkeys(changed, round)
        self._written = {} if final else {client: written[client] for client in clients}
        whole = {"format": FORMAT, "round": round, "client_files": self._written}
        _write(self._path, whole | self._federation.state_dict())
        self._delete_unnamed_files()

    def restore(self) -> list[Line]:
        """Loads the last checkpoint, if any, and gives the rounds up to it. Later ones are dropped."""
        saved = self._read(self._path) if self._path.exists() else None
        if not saved or saved["round"] > len(self._record.rounds()):
            self._path.unlink(missing_ok=True)
            return self._record.keep_rounds(0)
        self._written = saved["client_files"]
        self._federation.load_state_dict(saved)
        self._federation.client_state.restore(
            {client: self._read(self._file(client, round)) for client, round in self._written.items()}
        )
        self._delete_unnamed_files()
        return self._record.keep_rounds(saved["round"])

    def _file(self, client: int, round: int) -> Path:
        return self._folder / f"client{client}-round{round}.pt"

    def _delete_unnamed_files(self) -> None:
        if not self._written:
            shutil.rmtree(self._folder, ignore_errors=True)
            return
        for path in set(self._folder.iterdir()) - {self._file(*item) for item in self._written.items()}:
            path.unlink()

    def _read(self, path: Path) -> Any:
        try:
            return torch.load(path, "cpu", weights_only=True)
        except Exception as error:
            raise UserError(
                f"{path} is missing or damaged, or holds more than tensors and plain values. "
                f"Delete {self._path} to start again."
            ) from error


def _write(path: Path, value: Any) -> None:
    with replacing(path) as temporary, temporary.open("wb") as file:
        torch.save(value, file)
