import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import fedaudio
from benchmarks.speed import projection, race, stock, workloads


def test_the_speech_commands_workload_has_the_corpuss_clients():
    sizes = workloads.speech_commands().client_sizes
    assert (len(sizes), sum(sizes), max(sizes)) == (2112, 84_843, 316)


@pytest.mark.slow
@pytest.mark.parametrize("peer", [name for name in race.CONTENDERS if name != race.OURS])
def test_each_peer_does_the_same_work(peer, tmp_path):
    """With no dropout and one batch a client, nothing is random, so all must reach the same test loss."""
    if not race.is_installed(peer):
        pytest.skip(f"{peer} is not installed")
    rng = np.random.default_rng(0)
    shape = workloads.Shape([3, 16, 7, 9, 12], 20, lambda n: rng.integers(8, 40, n), 4, cohort=3, rounds=2)
    workloads.write(shape, tmp_path, dropout=0)
    ours, theirs = (race.race(name, tmp_path, cores=1) for name in (race.OURS, peer))
    assert theirs.loss == pytest.approx(ours.loss, rel=1e-5)
    assert (len(theirs.train), len(theirs.test)) == (len(ours.train), len(ours.test)) == (2, 1)


def test_the_peers_network_for_a_gpu_is_the_one_for_a_cpu():
    features, lengths = torch.randn(3, 30, workloads.WIDTH), torch.tensor([30, 17, 8])
    features = fedaudio.zero_padding(features, lengths)
    networks = (stock.StockNetwork(SimpleNamespace(dropout=0, classes=4, device=d)) for d in ("cpu", "cuda"))
    torch.testing.assert_close(
        *(stock.initialised(network, "cpu")(features, lengths) for network in networks)
    )


def test_the_projection_counts_every_centralized_epoch():
    """Five seeds of 30 epochs on Speech Commands; the other corpora in proportion to their frames."""
    others = (5 * 2354 * 450 + 5 * 3838 * 249 + 10 * 3 * 7859 * 300) / (84_843 * 101)
    assert projection.paper_seconds(projection.Measured(0, 0, 1)) == pytest.approx(30 * (5 + others))


@pytest.mark.slow
def test_the_gpu_command_can_be_rehearsed_without_wandb_or_librosa():
    # torchmetrics imports librosa wherever it is installed.
    hide = "import runpy, sys, torchmetrics; sys.modules.update(wandb=None, librosa=None, pfl=None)"
    run = "runpy.run_module('benchmarks.speed.gpu', run_name='__main__')"
    command = [sys.executable, "-c", f"{hide}; {run}", "--rehearse", "--no-tests"]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    for part in "REHEARSAL", "pfl is not installed", "5,000 rounds", "20 runs", "PROJECTED":
        assert part in printed
