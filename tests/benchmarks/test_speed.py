import numpy as np
import pytest

from benchmarks.speed import race, workloads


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
