import subprocess
import threading
import time

import pytest

import fedaudio
from fedaudio.sweep import cluster
from fedaudio.sweep.cluster import Place, place_on
from tests.support import ending, skip_without

PLUGIN = """
import os, pathlib, time
import fedaudio

class Slow(fedaudio.Algorithm):
    def round(self, federation):
        import ray
        from fedaudio.sweep import execution

        if ray.is_initialized():
            execution.CHECKPOINT_SECONDS = 0
            node, note = ray.get_runtime_context().get_node_id(), pathlib.Path({trail!r})
            with note.open("a") as file:
                print(node, self.context.seed, self.context.round, file=file)
            while self.context.round == 3 and node == {doomed!r}:
                time.sleep(1)
        super().round(federation)

class Quiet(fedaudio.Noise):
    def corrupt_audio(self, waveform, rng):
        return waveform * rng.uniform(0.1, 1)

@fedaudio.hookimpl
def fedaudio_algorithms():
    return dict(slow=Slow)

@fedaudio.hookimpl
def fedaudio_noise_models():
    return dict(quiet=Quiet)
"""


@pytest.mark.parametrize(
    ("nodes", "asked", "place"),
    [
        ([{"CPU": 8}, {"CPU": 16}, {}], ("auto", "auto", None), Place("cpu", 8, 3)),
        ([{"CPU": 8}, {"CPU": 16}], ("auto", "auto", 12), Place("cpu", 12, 1)),
        ([{"CPU": 2}, {"CPU": 32, "GPU": 4}], ("auto", "auto", None), Place("cuda", 8, 4)),
        ([{"CPU": 32, "GPU": 4}], ("auto", "cuda", 2), Place("cuda", 2, 4)),
        ([{"CPU": 32, "GPU": 4}], ("processes", "auto", None), Place("cpu", 32, 1)),
    ],
)
def test_what_a_task_asks_for(nodes, asked, place):
    assert place_on(nodes, *asked) == place


@pytest.mark.parametrize(("asked", "wanted"), [(("cuda", None), "a GPU and 1 core"), (("cpu", 9), "9 cores")])
def test_what_no_node_has_is_refused_and_not_waited_for(asked, wanted):
    with pytest.raises(fedaudio.UserError, match=f"No node of the Ray cluster has {wanted}"):
        place_on([{"CPU": 8}], "auto", *asked)


def test_without_ray_the_extra_is_named(run, monkeypatch):
    monkeypatch.setattr(cluster, "find_spec", lambda name: None)
    with pytest.raises(fedaudio.UserError, match=r"fedaudio\[ray\]"):
        run(ray="local")


@pytest.fixture
def two_nodes():
    skip_without("ray")
    with cluster.private_ray():
        from ray.cluster_utils import Cluster

        node = {"num_cpus": 1, "object_store_memory": 100 << 20, "node_ip_address": "127.0.0.1"}
        nodes = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
        try:
            yield nodes, nodes.add_node(**node)
        finally:
            nodes.shutdown()


@pytest.mark.slow
def test_a_sweep_that_loses_a_node_ends_as_a_local_one_does(two_nodes, run, register, tmp_path):
    (nodes, doomed), trail, tracked = two_nodes, tmp_path / "trail", {}
    trail.touch()
    (plugin := tmp_path / "mine.py").write_text(PLUGIN.format(trail=str(trail), doomed=doomed.node_id))

    class Listener(fedaudio.Tracker):
        def track(self, run, rounds):
            tracked.setdefault(run.id, []).extend(rounds)

    def remove_it_midway():
        while trail.read_text().count(doomed.node_id) < 3:
            time.sleep(0.1)
        plugin.rename(tmp_path / "away")  # So that only what travelled with the job can run.
        nodes.remove_node(doomed, allow_graceful=False)

    register(trackers={"listener": Listener})
    settings = {"plugins": [plugin], "algorithm.name": "slow", "noise.quiet": True, "seeds": [0, 1, 2, 3]}
    local = run(settings, "local")
    threading.Thread(target=remove_it_midway, daemon=True).start()
    results = run(settings | {"trackers.listener": True}, ray=nodes.address, workers=None)
    assert results.ok
    assert ending(results.out) == ending(local.out)
    assert tracked == {record.id: record.rounds() for record in results.records}

    steps = [line.split() for line in trail.read_text().splitlines()]
    (moved,) = {seed for node, seed, _ in steps if node == doomed.node_id}
    assert [number for _, seed, number in steps if seed == moved] == list("12334")


@pytest.mark.slow
def test_ray_on_this_machine(command, run, tmp_path):
    skip_without("ray")
    options = ["--ray=local", "--workers=1", "--offline", f"--out={tmp_path / 'ray'}", "--set=seeds=[0,1,2]"]
    subprocess.run([*command, *options], check=True, stdout=subprocess.DEVNULL)
    assert ending(tmp_path / "ray") == ending(run({"seeds": [0, 1, 2]}).out)
