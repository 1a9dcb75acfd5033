import os
import pickle
import shutil
from argparse import Namespace
from unittest.mock import Mock

import pytest
import torch
from s3prl.upstream.apc.apc import APC
from s3prl.upstream.apc.expert import UpstreamExpert

import fedaudio
from fedaudio_builtin.features.apc import Apc, load_encoder


def s3prl_checkpoint(seed=0, **changes):
    """Random weights, in the layout that s3prl's pretraining saves."""
    paras = {"hidden_size": 512, "num_layers": 3, "dropout": 0.1, "residual": True} | changes
    audio = {"feat_type": "fbank", "feat_dim": 80, "frame_length": 25, "frame_shift": 10}
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        weights = APC(80, **paras).state_dict()
    return {
        "model": weights,
        "config": {"model": {"paras": paras}, "data": {"audio": audio}},
        "Optimizer": {"state": {}, "param_groups": []},
        "Args": Namespace(upstream="apc"),
    }


def noise(samples, seed=0):
    return 0.1 * torch.randn(samples, generator=torch.Generator().manual_seed(seed))


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    path = tmp_path_factory.mktemp("apc") / "random.ckpt"
    torch.save(s3prl_checkpoint(), path)
    return path


@pytest.fixture(scope="module")
def reference(checkpoint):
    with torch.serialization.safe_globals([Namespace]):
        expert = UpstreamExpert(checkpoint).eval()
    return torch.no_grad()(lambda waveform: expert([waveform])["last_hidden_state"][0])


def test_matches_s3prl(checkpoint, reference):
    waveforms = [noise(9600), noise(16_000, seed=1), noise(800, seed=2)]
    extracted = Apc(checkpoint=checkpoint).extract(waveforms)
    assert [features.shape for features in extracted] == [(58, 512), (98, 512), (3, 512)]
    for waveform, features in zip(waveforms, extracted, strict=True):
        assert not features.requires_grad
        torch.testing.assert_close(features, reference(waveform), atol=1e-4, rtol=0)


def test_matches_s3prl_on_speech(checkpoint, reference, real_data):
    waveform = fedaudio.read_audio(min(real_data.glob("CREMA-D/AudioWAV/1*.wav")))
    [features] = Apc(checkpoint=checkpoint).extract([waveform])
    torch.testing.assert_close(features, reference(waveform), atol=1e-4, rtol=0)


def test_a_clip_does_not_depend_on_its_neighbours(checkpoint):
    apc = Apc(checkpoint=checkpoint)
    waveforms = [noise(3000), torch.zeros(2000), noise(9000, seed=1), noise(10)]
    for waveform, features in zip(waveforms, apc.extract(waveforms), strict=True):
        assert torch.equal(features, apc.extract([waveform])[0])


def test_short_clips_are_not_padded_to_a_long_one(checkpoint):
    values_seen = []
    first_layer = load_encoder(checkpoint).rnn_layers[0]
    with first_layer.register_forward_pre_hook(lambda _, inputs: values_seen.append(inputs[0].numel())):
        extracted = Apc(checkpoint=checkpoint).extract([noise(9600), noise(29 * 16_000), noise(9600)])
    assert max(values_seen) == 2898 * 80
    assert sum(features.untyped_storage().nbytes() for features in extracted) == (58 + 2898 + 58) * 512 * 4


@pytest.mark.parametrize("samples", [1, 399, 400, 559])
def test_a_very_short_clip_is_padded_to_two_frames(checkpoint, reference, samples):
    [features] = Apc(checkpoint=checkpoint).extract([noise(samples)])
    padded = torch.cat([noise(samples), torch.zeros(560 - samples)])
    torch.testing.assert_close(features, reference(padded), atol=1e-3, rtol=0)


@pytest.mark.parametrize("samples", [100, 5000, 16_000])
def test_silence_reaches_the_network_as_zeros(checkpoint, samples):
    [features] = Apc(checkpoint=checkpoint).extract([torch.zeros(samples)])
    saved = s3prl_checkpoint()
    network = APC(80, **saved["config"]["model"]["paras"]).eval()
    network.load_state_dict(saved["model"])
    _, expected = network(torch.zeros(1, len(features), 80), torch.tensor([len(features)]), testing=True)
    torch.testing.assert_close(features, expected[0], atol=1e-5, rtol=0)


def test_an_instance_pickles_without_its_weights(checkpoint):
    apc = Apc(checkpoint=checkpoint)
    assert apc.files(checkpoint.parent) == [checkpoint]
    assert len(pickle.dumps(apc)) < 1000
    assert load_encoder(checkpoint) is load_encoder(checkpoint)


def test_loading_leaves_the_random_state_alone(checkpoint, tmp_path):
    before = torch.get_rng_state()
    Apc(checkpoint=shutil.copy(checkpoint, tmp_path)).extract([noise(800)])
    assert torch.equal(torch.get_rng_state(), before)


def test_a_replaced_file_is_read_again(checkpoint, tmp_path):
    apc = Apc(checkpoint=shutil.copy(checkpoint, tmp_path))
    [before] = apc.extract([noise(800)])
    torch.save(s3prl_checkpoint(seed=1), apc.checkpoint)
    [after] = apc.extract([noise(800)])
    assert not torch.allclose(before, after)


def test_the_published_file_is_fetched_into_the_data_folder(monkeypatch, checkpoint, tmp_path):
    def download(repository, name, local_dir):
        assert repository == "leo19941227/apc_series"
        local_dir.mkdir(parents=True)
        (local_dir / name).symlink_to(checkpoint)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    apc = Apc()
    [weights] = apc.downloads()
    weights.fetch(fedaudio.Staging(tmp_path / weights.folder, tmp_path))
    assert apc.files(tmp_path) == [tmp_path / "weights/leo19941227--apc_series/apc_360hr.ckpt"]
    assert pickle.loads(pickle.dumps(apc)).extract([noise(800)])[0].shape == (3, 512)


def test_weights_that_cannot_be_had_give_the_ways_on(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", Mock(side_effect=ConnectionError))
    ways_on = r"apc_series/resolve/main/apc_360hr\.ckpt.*features\.checkpoint=FILE.*features\.name=mel"
    with pytest.raises(fedaudio.Unavailable, match=ways_on):
        Apc().files(tmp_path)
    with pytest.raises(fedaudio.Unavailable, match=ways_on):
        Apc().downloads()[0].fetch(fedaudio.Staging(tmp_path, tmp_path))


def test_a_missing_file_is_named(tmp_path):
    apc = Apc(checkpoint=tmp_path / "absent.ckpt")
    assert not apc.downloads()
    with pytest.raises(fedaudio.UserError, match=r"absent\.ckpt"):
        apc.files(tmp_path)


def assert_refused(path, reason):
    with pytest.raises(fedaudio.UserError, match=reason) as raised:
        Apc(checkpoint=path).files(path.parent)
    assert str(path) in str(raised.value)
    assert not isinstance(raised.value, fedaudio.Unavailable)


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda data: data[:100_000], lambda _: b"<html>Not found</html>"]
)
def test_a_damaged_file_is_refused(checkpoint, tmp_path, damage):
    (tmp_path / "bad.ckpt").write_bytes(damage(checkpoint.read_bytes()))
    assert_refused(tmp_path / "bad.ckpt", "damaged")


def with_nan():
    saved = s3prl_checkpoint()
    saved["model"]["rnn_layers.1.bias_hh_l0"][0] = torch.nan
    return saved


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: [1, 2], "three GRUs"),
        (lambda: {"model": torch.nn.Linear(2, 2).state_dict()}, "three GRUs"),
        (lambda: s3prl_checkpoint(hidden_size=32), "three GRUs"),
        (lambda: s3prl_checkpoint(num_layers=4), "three GRUs"),
        (lambda: s3prl_checkpoint(residual=False), "residual = False"),
        (with_nan, "NaN"),
    ],
)
def test_another_model_is_refused(tmp_path, make, reason):
    torch.save(make(), tmp_path / "other.ckpt")
    assert_refused(tmp_path / "other.ckpt", reason)


def test_a_checkpoint_carrying_code_is_refused_without_running_it(tmp_path):
    marker = tmp_path / "ran"

    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(marker),)

    torch.save(s3prl_checkpoint() | {"Args": MakesFolder()}, tmp_path / "code.ckpt")
    assert_refused(tmp_path / "code.ckpt", "holds code")
    assert not marker.exists()
