from collections.abc import Sequence

import torch
from torch import Tensor

import fedaudio
from fedaudio_builtin.features.joined import Joined


class Pooled(Joined):
    """One frame a clip: each part's means over time, then its standard deviations."""

    @property
    def frames_per_second(self) -> float:
        return 1 / 3600  # The frame outlasts any clip, so no clip is cut into segments.

    def check(self, experiment: "fedaudio.Experiment") -> None:
        super().check(experiment)
        if experiment.general.normalise == "clip":
            raise fedaudio.UserError(
                'Pooled features have one frame a clip, which normalise = "clip" would turn into zeros. '
                'Use "speaker" or "none".'
            )

    def extract(self, waveforms: Sequence[Tensor]) -> list[Tensor]:
        # Clip by clip, so that the frames of many are never held at once.
        return [torch.cat([_pool(part, each) for part in self.parts.values()], dim=1) for each in waveforms]


def _pool(part: fedaudio.Features, waveform: Tensor) -> Tensor:
    frames = torch.as_tensor(part.extract([waveform.clone()])[0], dtype=torch.float32)
    deviation, mean = torch.std_mean(frames, dim=0, correction=0, keepdim=True)
    return torch.cat([mean, deviation], dim=1)
