"""The paper's network and a client's epoch, in stock PyTorch, for the peers."""

from collections.abc import Iterable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .workloads import BATCH, LR, WIDTH, Workload


class StockNetwork(nn.Module):
    """The same function as the `conv_gru` plugin, with its parameters in the same order.

    Two one-way GRUs, one of them on each row reversed, are much faster on a CPU than a packed sequence.
    """

    def __init__(self, workload: Workload) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(
            [nn.Conv1d(WIDTH, 64, 3, padding=1), nn.Conv1d(64, 128, 3, padding=1)]
        )
        self.dropout = nn.Dropout(workload.dropout)
        self.forwards, self.backwards = nn.GRU(128, 128), nn.GRU(128, 128)
        self.head = nn.Sequential(nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, workload.classes))

    def forward(self, features: Tensor, lengths: Tensor) -> Tensor:
        x, ragged = features.mT, bool(lengths.min() < features.shape[1])
        for convolution in self.convolutions:
            x, lengths = F.max_pool1d(convolution(x), 2).relu(), lengths // 2
            time = torch.arange(x.shape[2])
            if ragged:
                x = x * (time < lengths[:, None, None])
        x = self.dropout(x).permute(2, 0, 1).contiguous()
        reverse = (
            x[(lengths - 1 - time[:, None]).clamp(min=0), torch.arange(len(lengths))] if ragged else x.flip(0)
        )
        states = torch.cat([self.forwards(x)[0], self.backwards(reverse)[0]], dim=2)
        if ragged:
            states = states * (time[:, None] < lengths)[..., None]
        return self.head(states.sum(dim=0) / lengths[:, None])


def initialised(network: nn.Module) -> nn.Module:
    """The same start for every contender."""
    rng = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for parameter in network.parameters():
            parameter.copy_(0.06 * torch.randn(parameter.shape, generator=rng))
    return network


def train_client(network: nn.Module, workload: Workload, client: int) -> None:
    network.train()
    optimizer = torch.optim.SGD(network.parameters(), LR)
    ids = np.random.permutation(workload.clients[client])
    for start in range(0, len(ids), BATCH):
        features, lengths, labels = workload.batch(ids[start : start + BATCH])
        optimizer.zero_grad()
        F.cross_entropy(network(features, lengths), labels).backward()
        optimizer.step()


@torch.inference_mode()
def test_loss(network: nn.Module, workload: Workload, batches: Iterable[np.ndarray]) -> float:
    """These batches' part of the mean loss over the test clips."""
    network.eval()
    total = 0.0
    for ids in batches:
        features, lengths, labels = workload.batch(ids)
        total += float(F.cross_entropy(network(features, lengths), labels, reduction="sum"))
    return total / len(workload.test)
