"""What a run continues from."""

import torch

from fedaudio.errors import UserError
from fedaudio.federation import Federation
from fedaudio.results.record import FORMAT, Line, RunRecord
from fedaudio.storage import replacing


class Checkpoint:
    def __init__(self, record: RunRecord, federation: Federation) -> None:
        self._record, self._federation, self._path = record, federation, record.folder / "checkpoint.pt"

    def save(self, round: int) -> None:
        with replacing(self._path) as temporary, temporary.open("wb") as file:
            torch.save({"format": FORMAT, "round": round, **self._federation.state_dict()}, file)

    def restore(self) -> list[Line]:
        """Loads the last checkpoint, if any, and gives the rounds up to it. Later ones are dropped."""
        try:
            saved = torch.load(self._path, "cpu", weights_only=True) if self._path.exists() else None
        except Exception as error:
            raise UserError(
                f"{self._path} is damaged, or holds more than tensors and plain values. "
                "Delete it to start again."
            ) from error
        if not saved or saved["round"] > len(self._record.rounds()):
            return self._record.keep_rounds(0)
        self._federation.load_state_dict(saved)
        return self._record.keep_rounds(saved["round"])
