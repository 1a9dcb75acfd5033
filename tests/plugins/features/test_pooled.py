import numpy as np
import pytest
import torch

import fedaudio
from fedaudio.experiment.table import load_table
from fedaudio_builtin.features import Mel, Mfcc, Pooled


def test_each_part_gives_its_means_and_then_its_deviations():
    parts = {"mel": Mel(bands=20), "mfcc": Mfcc()}
    waveforms = [torch.randn(size, generator=torch.Generator().manual_seed(0)) for size in (4000, 1)]
    for waveform, pooled in zip(waveforms, Pooled(parts=parts).extract(waveforms), strict=True):
        frames = [part.extract([waveform])[0].numpy() for part in parts.values()]
        expected = np.concatenate(
            [statistic(own, axis=0) for own in frames for statistic in (np.mean, np.std)]
        )
        np.testing.assert_allclose(pooled, expected[None], rtol=1e-4, atol=1e-4)


def test_normalising_over_a_clip_is_refused():
    with pytest.raises(fedaudio.UserError, match="one frame a clip"):
        load_table({"features": {"name": "pooled", "parts": {"mel": {}}}, "normalise": "clip"})
