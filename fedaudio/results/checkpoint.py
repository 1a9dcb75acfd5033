"""What a run continues from.

checkpoint.pt names a file in clients/ for each client that has state. New files are written before it is
replaced and old ones are deleted afterwards, so a kill at any moment leaves one whole checkpoint.
"""

import io
import shutil
import zipfile
from pathlib import Path
from typing import Any

import torch

from fedaudio.errors import UserError
from fedaudio.federation import Federation
from fedaudio.results.record import FORMAT, Line, RunRecord, check_format
from fedaudio.storage import write_durably

CHECKPOINT, _CLIENTS = "checkpoint.pt", "clients"


class Checkpoint:
    def __init__(self, record: RunRecord, federation: Federation) -> None:
        self._record, self._federation = record, federation
        self._written: dict[int, int] = {}
        """The round in which each client's state was last written."""

    def save(self, round: int) -> None:
        clients = self._federation.client_state
        changed = clients.take_changes()
        for client, value in changed.items():
            _write(_client_file(self._record, client, round), value)
        written = self._written | dict.fromkeys(changed, round)
        self._written = {client: written[client] for client in clients}
        whole = {"format": FORMAT, "round": round, "client_files": self._written}
        _write(self._record.folder / CHECKPOINT, whole | self._federation.state_dict())
        self._delete_unnamed_files()

    def restore(self) -> list[Line]:
        """Loads the last checkpoint, if any, and gives the rounds up to it. Later ones are dropped."""
        record, lines = self._record, []
        if saved := read_checkpoint(record):
            lines, self._written = record.rounds(saved["round"]), saved["client_files"]
            self._federation.load_state_dict(saved)
            self._federation.client_state.restore(_client_state(saved, record))
        else:
            (record.folder / CHECKPOINT).unlink(missing_ok=True)
        self._delete_unnamed_files()
        record.replace_rounds(lines)
        return lines

    def _delete_unnamed_files(self) -> None:
        folder = self._record.folder
        named = {_client_file(self._record, *item) for item in self._written.items()}
        for path in {*folder.glob(f"{_CLIENTS}/*"), *folder.glob(".*.pt.*")} - named:
            path.unlink()
        if not named:
            shutil.rmtree(folder / _CLIENTS, ignore_errors=True)


def read_checkpoint(record: RunRecord) -> dict[str, Any] | None:
    """None if there is none, or the rounds that led to it are lost."""
    if not (path := record.folder / CHECKPOINT).exists():
        return None
    saved = _read(path, record)
    if not (isinstance(saved, dict) and isinstance(saved.get("format"), int)):
        raise record.damaged(CHECKPOINT, "it has no format number")
    check_format(saved, record)
    return saved if len(record.rounds(saved["round"])) == saved["round"] else None


def copy_checkpoint(saved: dict[str, Any], source: RunRecord, target: RunRecord) -> None:
    for item in saved["client_files"].items():
        _write(_client_file(target, *item), _read(_client_file(source, *item), source))
    _write(target.folder / CHECKPOINT, saved)


def _client_state(saved: dict[str, Any], record: RunRecord) -> dict[int, Any]:
    return {item[0]: _read(_client_file(record, *item), record) for item in saved["client_files"].items()}


def _client_file(record: RunRecord, client: int, round: int) -> Path:
    return record.folder / _CLIENTS / f"client{client}-round{round}.pt"


def _read(path: Path, record: RunRecord) -> Any:
    try:
        with zipfile.ZipFile(path) as archive:
            if part := archive.testzip():  # torch writes checksums, but does not read them.
                raise zipfile.BadZipFile(part)
        return torch.load(path, "cpu", weights_only=True)
    except Exception as error:
        raise UserError(
            f"{path} is missing or damaged, or holds more than tensors and plain values. "
            f"Delete {record.folder / CHECKPOINT} to start again."
        ) from error


def _write(path: Path, value: Any) -> None:
    torch.save(value, packed := io.BytesIO())  # Given a file, torch would garble the error of a full disk.
    path.parent.mkdir(exist_ok=True)
    write_durably(path, packed.getbuffer())
