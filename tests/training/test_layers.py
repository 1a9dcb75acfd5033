import pytest
import torch
import torch.nn.functional as F
from torch import nn

import fedaudio
from fedaudio.training.dropout import drawing, key_stock_dropout
from fedaudio_builtin.models.conv_gru import ConvGru


def test_the_papers_network_has_its_size():
    convolutions = (128 * 3 + 1) * 64 + (64 * 3 + 1) * 128
    gru = 2 * 3 * 128 * (128 + 128 + 2)
    head = 257 * 128 + 129 * 35
    assert (
        sum(p.numel() for p in ConvGru().build(128, 35).parameters()) == convolutions + gru + head == 284_899
    )


def test_the_network_is_the_stock_layers_on_one_clip():
    torch.manual_seed(0)
    net, clip = ConvGru(hidden=8).build(5, 3).eval(), torch.randn(1, 23, 5)
    x = F.max_pool1d(net.second.conv(F.max_pool1d(net.first.conv(clip.mT).relu(), 2)).relu(), 2)
    expected = net.head(net.recurrent.gru(x.mT)[0].mean(dim=1))
    torch.testing.assert_close(net(clip, torch.tensor([23])), expected)


def test_a_clips_output_does_not_depend_on_its_batch_or_on_what_the_padding_holds():
    torch.manual_seed(0)
    net, lengths = ConvGru(hidden=8).build(5, 3).eval(), torch.tensor([1, 2, 3, 4, 5, 11, 30])
    batch = torch.randn(len(lengths), 33, 5)
    alone = [net(row[None, :length], length[None]) for row, length in zip(batch, lengths, strict=True)]
    torch.testing.assert_close(net(batch, lengths), torch.cat(alone))


@pytest.mark.parametrize("p", [0.1, 0.5])
def test_dropout_drops_its_share_independently_and_keeps_the_mean(p):
    torch.manual_seed(0)
    layer, ones = fedaudio.Dropout(p), torch.ones(16, 100, 128)
    first, second = layer(ones), layer(ones)
    assert first.unique().tolist() == pytest.approx([0, 1 / (1 - p)])
    assert float((first == 0).float().mean()) == pytest.approx(p, abs=0.005)
    for a, b in (
        (first, second),
        (first[1:], first[:-1]),
        (first[:, 1:], first[:, :-1]),
        (first[..., 1:], first[..., :-1]),
    ):
        assert float(((a == 0) & (b == 0)).float().mean()) == pytest.approx(p * p, abs=0.005)
    assert layer.eval()(ones) is ones


def test_dropouts_mask_does_not_depend_on_the_padding():
    masks = []
    for time in 5, 9:
        torch.manual_seed(0)
        masks.append(fedaudio.Dropout(0.5)(torch.ones(3, time, 4))[:, :5])
    assert torch.equal(*masks)


def test_within_a_step_each_call_has_its_own_mask_which_the_steps_key_decides():
    def masks(key):
        with drawing(key):
            return torch.stack([fedaudio.Dropout(0.5)(torch.ones(8, 999)) for _ in range(2)])

    assert torch.equal(masks(1), masks(1))
    for a, b in masks(1), (masks(1)[0], masks(2)[0]):
        assert float((a == b).float().mean()) == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize(
    ("stock", "shape"),
    [(nn.Dropout, (50, 99)), (nn.Dropout1d, (50, 99, 3)), (nn.Dropout2d, (50, 99, 3, 2))],
)
def test_stock_dropout_is_replaced_by_one_that_drops_the_same_units(stock, shape):
    key_stock_dropout(network := nn.Sequential(stock(0.25)))
    with drawing(0):
        units = network(torch.ones(shape)).view(50 * 99, -1)
    assert isinstance(network[0], fedaudio.Dropout)
    assert (units == units[:, :1]).all()
    assert units.unique().tolist() == pytest.approx([0, 4 / 3])
    assert float(units.mean()) == pytest.approx(1, abs=0.03)
