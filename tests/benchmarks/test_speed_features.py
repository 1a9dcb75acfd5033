import numpy as np
import pytest
import torch

from benchmarks.speed import features
from fedaudio.workers import Workers


@pytest.mark.parametrize("shape", [features.MONO, features.STEREO], ids=lambda shape: shape.name)
def test_the_dataloader_computes_the_same_features(shape, tmp_path):
    paths = [features.write(tmp_path / f"{seed}.wav", shape, 1, seed) for seed in range(2)]
    theirs = torch.cat([features.Loaded()[path] for path in paths])
    np.testing.assert_allclose(features.cold_features(paths, Workers(1)), theirs, atol=1e-3)


def test_each_stage_and_its_baseline_give_as_much(tmp_path):
    for name, ours, theirs in features.stages(tmp_path, seconds=1):
        assert np.size(np.asarray(ours())) == theirs().numel() > 0, name
