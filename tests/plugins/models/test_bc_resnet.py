import copy

import pytest
import torch
from torch import nn
from torch.func import functional_call, grad, vmap

from fedaudio_builtin.models.bc_resnet import BcResNet, MaskedBatchNorm

LENGTHS = torch.tensor([30, 1, 17, 4])


@pytest.fixture
def network():
    """With statistics and biases away from their starting values, which would hide a leak of padding."""
    torch.manual_seed(0)
    network = BcResNet(dropout=0).build(40, 3).double()
    for name, tensor in network.state_dict().items():
        if "norm" in name:
            tensor.uniform_(0.5, 1)
    return network


def features(frames=30, width=40):
    return torch.randn(4, frames, width, dtype=torch.float64)


@pytest.mark.parametrize(
    ("scale", "thousands"), [(1, 9.2), (1.5, 17.2), (2, 27.3), (3, 54.2), (6, 188), (8, 321)]
)
def test_the_parameter_counts_are_the_papers(scale, thousands):
    """Table 3 of Kim et al. (2021), for 12 classes."""
    count = sum(parameter.numel() for parameter in BcResNet(scale=scale).build(40, 12).parameters())
    assert round(count / 1000, 1 if thousands < 100 else 0) == thousands


def test_a_clip_is_scored_the_same_alone(network):
    x = features()
    alone = [network.eval()(row[None, :length], length[None]) for row, length in zip(x, LENGTHS, strict=True)]
    torch.testing.assert_close(network(x, LENGTHS), torch.cat(alone))


def test_padding_has_no_part_in_training(network):
    x, other = features(45), copy.deepcopy(network)
    torch.testing.assert_close(network(x[:, :30], LENGTHS), other(x, LENGTHS))
    torch.testing.assert_close(network.state_dict(), other.state_dict())


def test_the_norm_is_torchs_on_the_real_frames():
    torch.manual_seed(0)
    ours, stock = MaskedBatchNorm(3), nn.BatchNorm2d(3)
    x = (2 + 3 * torch.randn(4, 3, 2, 30)).requires_grad_()
    real, direction = torch.arange(30) < LENGTHS[:, None], torch.randn(1, 3, 2, 52)

    def real_frames(x):
        return x.permute(1, 2, 0, 3)[None, :, :, real]

    for training in (True, False):
        outputs = real_frames(ours.train(training)(x, real[:, None, None].float()))
        expected = stock.train(training)(real_frames(x))
        torch.testing.assert_close(outputs, expected)
        torch.testing.assert_close(*(torch.autograd.grad(y, x, direction) for y in (outputs, expected)))


@pytest.mark.parametrize("width", [3, 39, 128])
def test_any_width_and_a_single_frame_can_be_trained_on(width):
    network = BcResNet().build(width, 3)
    network(torch.randn(1, 1, width), torch.tensor([1])).square().sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())
    assert all(buffer.isfinite().all() for buffer in network.buffers())


def test_clients_can_be_batched_by_vmap(network):
    def loss(parameters, buffers, x):
        return functional_call(network, (parameters, buffers), (x, LENGTHS)).square().sum()

    x = torch.stack([features(), features()])
    parameters, buffers = torch.func.stack_module_state([network, network])
    gradients = vmap(grad(loss))(parameters, buffers, x)
    network(x[1], LENGTHS).square().sum().backward()
    for name, parameter in network.named_parameters():
        torch.testing.assert_close(gradients[name][1], parameter.grad)
    for name, buffer in network.named_buffers():
        torch.testing.assert_close(buffers[name][1], buffer)
