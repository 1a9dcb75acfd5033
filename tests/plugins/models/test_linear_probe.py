import numpy as np
import pytest
import torch

import fedaudio
from fedaudio.experiment.table import load_table
from fedaudio_builtin.models.linear_probe import LinearProbe


@pytest.mark.parametrize("width", [2, 32])
@torch.no_grad()
def test_logits_are_linear_in_the_mean_of_the_real_frames(width):
    torch.manual_seed(0)
    network, x, lengths = LinearProbe().build(width, 3), 5 + 9 * torch.randn(3, 7, width), [7, 1, 4]
    assert not network(x, torch.tensor(lengths)).any()
    weight, bias = (parameter.normal_().numpy() for parameter in network.parameters())
    means = np.stack([row[:length].mean(axis=0) for row, length in zip(x.numpy(), lengths, strict=True)])
    if width > 2:
        means = (means - means.mean(axis=1, keepdims=True)) / means.std(axis=1, keepdims=True)
    np.testing.assert_allclose(network(x, torch.tensor(lengths)), means @ weight.T + bias, atol=1e-5)


def test_clips_are_not_normalised_to_a_mean_of_zero():
    probe = {"model": {"name": "linear_probe"}}
    assert load_table(probe).cells[0].experiment.general.normalise == "none"
    with pytest.raises(fedaudio.UserError, match=r"normalise.*linear_probe"):
        load_table(probe | {"normalise": "clip"})
