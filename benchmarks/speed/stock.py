"""The paper's network and a client's epoch, in stock PyTorch, for the peers."""

from collections.abc import Iterable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from fedaudio.devices import upload

from .workloads import BATCH, LR, WIDTH, Workload


class StockNetwork(nn.Module):
    """The same function as the `conv_gru` plugin, with its parameters in the same order.

    On a CPU, two one-way GRUs, one of them on each row reversed, are much faster than a packed sequence.
    On a GPU, cuDNN runs both directions at once.
    """

    def __init__(self, workload: Workload) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(
            [nn.Conv1d(WIDTH, 64, 3, padding=1), nn.Conv1d(64, 128, 3, padding=1)]
        )
        self.dropout = nn.Dropout(workload.dropout)
        both_ways = [False, False] if workload.device == "cpu" else [True]
        self.recurrent = nn.ModuleList(nn.GRU(128, 128, bidirectional=both) for both in both_ways)
        self.head = nn.Sequential(nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, workload.classes))

    def forward(self, features: Tensor, lengths: Tensor) -> Tensor:
        x, ragged = features.mT, bool(lengths.min() < features.shape[1])
        counts = upload(lengths.numpy(), x.device)
        for convolution in self.convolutions:
            x, lengths, counts = F.max_pool1d(convolution(x), 2).relu(), lengths // 2, counts // 2
            if ragged:
                x = x * (torch.arange(x.shape[2], device=x.device) < counts[:, None, None])
        x = self.dropout(x).permute(2, 0, 1).contiguous()
        recur = self._in_turn if len(self.recurrent) == 2 else self._at_once
        return self.head(recur(x, lengths, ragged).sum(dim=0) / counts[:, None])

    def _in_turn(self, x: Tensor, lengths: Tensor, ragged: bool) -> Tensor:
        time = torch.arange(len(x))[:, None]
        reverse = x[(lengths - 1 - time).clamp(min=0), torch.arange(len(lengths))] if ragged else x.flip(0)
        states = torch.cat([self.recurrent[0](x)[0], self.recurrent[1](reverse)[0]], dim=2)
        return states * (time < lengths)[..., None] if ragged else states

    def _at_once(self, x: Tensor, lengths: Tensor, ragged: bool) -> Tensor:
        """Batches come longest first, which spares packing a sort."""
        if not ragged:
            return self.recurrent[0](x)[0]
        return pad_packed_sequence(self.recurrent[0](pack_padded_sequence(x, lengths))[0])[0]


def initialised(network: nn.Module, device: str) -> nn.Module:
    """The same start for every contender."""
    rng = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for parameter in network.parameters():
            parameter.copy_(0.06 * torch.randn(parameter.shape, generator=rng))
    return network.to(device)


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
    total = torch.zeros((), dtype=torch.float64, device=workload.device)
    for ids in batches:
        features, lengths, labels = workload.batch(ids)
        total += F.cross_entropy(network(features, lengths), labels, reduction="sum")
    return float(total) / len(workload.test)
