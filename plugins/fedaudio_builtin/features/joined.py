from collections.abc import Sequence
from pathlib import Path

import torch
from pydantic import Field, SerializeAsAny
from torch import Tensor

import fedaudio


class Joined(fedaudio.Features):
    """Several kinds of features side by side, at the highest of their frame rates."""

    parts: dict[str, SerializeAsAny[fedaudio.Features]] = Field(min_length=1)
    """A table for each kind, in the order of their columns: [features.parts.mel], [features.parts.pitch]."""

    @property
    def frames_per_second(self) -> float:
        return max(part.frames_per_second for part in self.parts.values())

    def check(self, experiment: "fedaudio.Experiment") -> None:
        for part in self.parts.values():
            part.check(experiment)

    def files(self, data: Path) -> list[Path]:
        return [path for part in self.parts.values() for path in part.files(data)]

    def downloads(self) -> list[fedaudio.Download]:
        by_folder = {each.folder: each for part in self.parts.values() for each in part.downloads()}
        return list(by_folder.values())

    def extract(self, waveforms: Sequence[Tensor]) -> list[Tensor]:
        parts = self.parts.values()
        shares = [part.frames_per_second / self.frames_per_second for part in parts]
        # Each part gets copies, as it would have the waveforms to itself if it stood alone.
        extracted = [part.extract([waveform.clone() for waveform in waveforms]) for part in parts]
        return [side_by_side(clip, shares) for clip in zip(*extracted, strict=True)]


def side_by_side(parts: Sequence[Tensor], shares: Sequence[float]) -> Tensor:
    """`shares` are the frame rates over the highest. A part that is slower, or ends early, repeats frames."""
    count = max(len(frames) for frames, share in zip(parts, shares, strict=True) if share == 1)
    columns = []
    for frames, share in zip(parts, shares, strict=True):
        # The margin keeps a whole number from being rounded down to the one below.
        rows = (torch.arange(count, dtype=torch.float64) * share + 1e-6).long().clamp(max=len(frames) - 1)
        columns.append(torch.as_tensor(frames, dtype=torch.float32)[rows])
    return torch.cat(columns, dim=1)
