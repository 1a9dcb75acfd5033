"""Inside the network, tensors are [batch, channels, bands, time], and zero past each row's length."""

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool1d, silu

import fedaudio

BANDS = 40
SUB_BANDS = 5
# Each stage's blocks, channels at scale 1, stride over bands, and dilation over time.
STAGES = ((2, 8, 1, 1), (2, 12, 2, 2), (4, 16, 2, 4), (4, 20, 1, 8))


class BcResNet(fedaudio.Model):
    """BC-ResNet (Kim et al., 2021): a small keyword-spotting network with BatchNorm, for 40 mel bands."""

    scale: float = Field(1, ge=0.5, le=64, multiple_of=0.25)
    """Multiplies the channels. Its paper has 1, 1.5, 2, 3, 6 and 8."""
    dropout: float = Field(0.1, ge=0, lt=1)
    """Drops whole channels of each block's temporal branch."""

    def build(self, width: int, classes: int) -> nn.Module:
        return BcResNetNetwork(classes, self.scale, self.dropout)


class BcResNetNetwork(nn.Module):
    def __init__(self, classes: int, scale: float, dropout: float) -> None:
        super().__init__()
        channels, last = round(16 * scale), round(32 * scale)
        self.stem = NormedConv(nn.Conv2d(1, channels, 5, (2, 1), padding=2, bias=False))
        self.blocks = nn.ModuleList()
        for count, base, stride, dilation in STAGES:
            outputs = round(base * scale)
            for number in range(count):
                self.blocks.append(Block(channels, outputs, 1 if number else stride, dilation, dropout))
                channels = outputs
        self.collapse = nn.Conv2d(channels, channels, 5, padding=(0, 2), groups=channels, bias=False)
        self.widen = NormedConv(nn.Conv2d(channels, last, 1, bias=False))
        self.mean = fedaudio.MaskedMean()
        self.head = nn.Linear(last, classes)

    def forward(self, features: Tensor, lengths: Tensor) -> Tensor:
        times = torch.arange(features.shape[1], device=features.device)
        real = (times < lengths[:, None]).to(features.dtype)[:, None, None]
        x = adaptive_avg_pool1d(features, BANDS).mT[:, None] * real
        x = self.stem(x, real).relu()
        for block in self.blocks:
            x = block(x, real)
        x = self.widen(self.collapse(x), real).relu()
        return self.head(self.mean(x[:, :, 0].mT, lengths))


class Block(nn.Module):
    """A convolution over bands, then one over time on their mean, which is added back to every band."""

    def __init__(self, inputs: int, outputs: int, stride: int, dilation: int, dropout: float) -> None:
        super().__init__()
        self.transition = None if inputs == outputs else NormedConv(nn.Conv2d(inputs, outputs, 1, bias=False))
        self.over_bands = NormedConv(
            nn.Conv2d(outputs, outputs, (3, 1), (stride, 1), (1, 0), groups=outputs, bias=False), SUB_BANDS
        )
        self.over_time = NormedConv(
            nn.Conv2d(outputs, outputs, (1, 3), 1, (0, dilation), (1, dilation), groups=outputs, bias=False)
        )
        self.mix = nn.Sequential(nn.Conv2d(outputs, outputs, 1, bias=False), nn.Dropout2d(dropout))

    def forward(self, x: Tensor, real: Tensor) -> Tensor:
        if self.transition is None:
            spectral = self.over_bands(x, real)
            residual = x + spectral
        else:
            residual = spectral = self.over_bands(self.transition(x, real).relu(), real)
        temporal = self.mix(silu(self.over_time(spectral.mean(dim=2, keepdim=True), real)))
        return (residual + temporal).relu()


class NormedConv(nn.Module):
    """A convolution, then BatchNorm with separate statistics for each of `sub_bands` runs of bands."""

    def __init__(self, conv: nn.Conv2d, sub_bands: int = 1) -> None:
        super().__init__()
        self.conv, self.norm = conv, MaskedBatchNorm(conv.out_channels * sub_bands)

    def forward(self, x: Tensor, real: Tensor) -> Tensor:
        x = self.conv(x)
        return self.norm(x.reshape(len(x), len(self.norm.weight), -1, x.shape[3]), real).reshape(x.shape)


class MaskedBatchNorm(nn.Module):
    """nn.BatchNorm2d over the real frames alone. The stock layer would count padding as data."""

    MOMENTUM, EPSILON = 0.1, 1e-5
    running_mean: Tensor
    running_var: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(channels)), nn.Parameter(torch.zeros(channels))
        self.register_buffer("running_mean", torch.zeros(channels))
        self.register_buffer("running_var", torch.ones(channels))

    def forward(self, x: Tensor, real: Tensor) -> Tensor:
        """`real` is [batch, 1, 1, time]: 1 at a real frame and 0 at padding."""
        if self.training:
            count = (real.sum() * x.shape[2]).clamp(min=1)
            mean = _total(x, real) / count
            centred = x - mean[:, None, None]
            variance = _total(centred * centred, real) / count
            self._remember(mean.detach(), variance.detach() * count / (count - 1).clamp(min=1))
        else:
            centred, variance = x - self.running_mean[:, None, None], self.running_var
        gain = self.weight * (variance + self.EPSILON).rsqrt()
        return torch.addcmul(self.bias[:, None, None] * real, centred, gain[:, None, None] * real)

    def _remember(self, mean: Tensor, variance: Tensor) -> None:
        self.running_mean.add_(self.MOMENTUM * (mean - self.running_mean))
        self.running_var.add_(self.MOMENTUM * (variance - self.running_var))


def _total(x: Tensor, real: Tensor) -> Tensor:
    return (x.sum(dim=2, keepdim=True) * real).sum(dim=(0, 2, 3))
