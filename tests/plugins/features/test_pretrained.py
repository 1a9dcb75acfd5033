import json
import pickle
import shutil
import sys
from unittest.mock import Mock

import pytest
import torch
from pydantic import ValidationError
from torch import nn

import fedaudio
from fedaudio_builtin.features.pretrained import Pretrained

hf = pytest.importorskip("transformers")

SMALL = {
    "hidden_size": 16,
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
    "intermediate_size": 16,
    "conv_dim": [8] * 7,
    "num_conv_pos_embeddings": 8,
    "num_conv_pos_embedding_groups": 2,
}
LARGE_STYLE = {"do_stable_layer_norm": True, "feat_extract_norm": "layer"}
WHISPER = {
    "d_model": 24,
    "encoder_layers": 3,
    "encoder_ffn_dim": 16,
    "decoder_layers": 1,
    "decoder_ffn_dim": 8,
}
NETWORKS = {
    "wav2vec2": lambda: hf.Wav2Vec2ForCTC(hf.Wav2Vec2Config(**SMALL)),
    "hubert": lambda: hf.HubertModel(hf.HubertConfig(**SMALL)),
    "wavlm": lambda: hf.WavLMModel(hf.WavLMConfig(**SMALL)),
    "wavlm-large": lambda: hf.WavLMModel(hf.WavLMConfig(**SMALL, **LARGE_STYLE)),
    "whisper": lambda: hf.WhisperForConditionalGeneration(hf.WhisperConfig(**WHISPER)),
}


def noise(samples, seed=0):
    return 0.1 * torch.randn(samples, generator=torch.Generator().manual_seed(seed))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A folder of small encoders with random weights."""
    root = tmp_path_factory.mktemp("encoders")
    for name, build in NETWORKS.items():
        with torch.random.fork_rng():
            torch.manual_seed(0)
            build().save_pretrained(root / name)
        extractor = hf.WhisperFeatureExtractor() if name == "whisper" else hf.Wav2Vec2FeatureExtractor()
        extractor.save_pretrained(root / name)
    return root


@pytest.fixture
def copy(saved, tmp_path):
    return shutil.copytree(saved / "hubert", tmp_path / "hubert")


@torch.no_grad()
def reference(folder, waveform):
    """Every layer, from the whole model's own `forward`. Whisper's position table is cut to the clip."""
    network, extractor = hf.AutoModel.from_pretrained(folder), hf.AutoFeatureExtractor.from_pretrained(folder)
    inputs = extractor(waveform.numpy(), sampling_rate=16_000, max_length=len(waveform), return_tensors="pt")
    if network.config.model_type == "whisper":
        network, frames = network.encoder, len(waveform) // 320
        network.config.max_source_positions = frames
        network.embed_positions = nn.Embedding.from_pretrained(network.embed_positions.weight[:frames])
    outputs = network(**inputs, output_hidden_states=True)
    return [states[0] for states in (*outputs.hidden_states[:-1], outputs.last_hidden_state)]


def extract(folder, *waveforms, **options):
    features = Pretrained(folder=folder, **options)
    features.files(folder)
    return features.extract(waveforms or [noise(800)])


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("name", NETWORKS)
def test_each_layer_matches_transformers(saved, name):
    expected = reference(saved / name, noise(6400))
    for layer in (0, 2, 3, None):
        [features] = extract(saved / name, noise(6400), layer=layer)
        torch.testing.assert_close(features, expected[-1 if layer is None else layer], atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize("layers", [[1], [0, 2], [0, 1, 2, 3]])
def test_several_layers_lie_side_by_side(saved, name, layers):
    expected = reference(saved / name, noise(6400))
    [features] = extract(saved / name, noise(6400), layer=layers)
    torch.testing.assert_close(features, torch.cat([expected[i] for i in layers], 1), atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("layer", [[], [2, 1], [1, 1], [-1], -1, "last"])
def test_layers_must_rise(layer):
    with pytest.raises(ValidationError, match="rising list"):
        Pretrained(layer=layer)


@pytest.mark.parametrize("name", ["wav2vec2", "whisper"])
def test_a_clip_does_not_depend_on_its_neighbours(saved, name):
    waveforms = [noise(4000), noise(1, seed=1), torch.zeros(800), noise(16_000, seed=2)]
    for waveform, features in zip(waveforms, extract(saved / name, *waveforms), strict=True):
        assert len(features) and features.isfinite().all()
        assert torch.equal(features, extract(saved / name, waveform)[0])


@pytest.mark.parametrize(("name", "frames", "overlap"), [("wav2vec2", 1549, 80), ("whisper", 1550, 0)])
def test_a_long_clip_is_encoded_in_equal_pieces_and_loses_no_frame(saved, name, frames, overlap):
    waveform, half = noise(31 * 16_000), 248_000
    whole, *halves = extract(saved / name, waveform, waveform[: half + overlap], waveform[half:])
    assert len(whole) == frames
    assert torch.equal(whole, torch.cat(halves))


def test_later_layers_are_not_run(saved, monkeypatch):
    layer = hf.models.hubert.modeling_hubert.HubertEncoderLayer
    calls, forward = [], layer.forward
    monkeypatch.setattr(layer, "forward", lambda *args, **kwargs: calls.append(1) or forward(*args, **kwargs))
    extract(saved / "hubert", layer=1)
    assert len(calls) == 1


def test_loading_is_silent_and_leaves_the_random_state_alone(copy, capfd):
    before = torch.get_rng_state()
    extract(copy, layer=1)
    assert torch.equal(torch.get_rng_state(), before)
    assert capfd.readouterr() == ("", "")


def as_pickle(folder, change=dict):
    weights = hf.AutoModel.from_pretrained(folder).state_dict()
    torch.save(change(weights), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()


def test_weights_in_torchs_format_are_read(copy):
    [expected] = extract(copy)
    as_pickle(copy)
    torch.testing.assert_close(extract(copy)[0], expected)


def test_a_replaced_file_is_read_again(copy):
    [before] = extract(copy)
    edit(copy / "preprocessor_config.json", do_normalize=False)
    assert not torch.equal(extract(copy)[0], before)


def test_code_in_the_weights_is_not_run(copy, tmp_path):
    class Touch:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    as_pickle(copy, lambda weights: {**weights, "extra": Touch()})
    with pytest.raises(fedaudio.UserError, match="code, which is never run"):
        extract(copy)
    assert not (tmp_path / "ran").exists()


def test_code_beside_the_weights_is_not_run(copy, tmp_path):
    (copy / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    for name in ("config.json", "preprocessor_config.json"):
        edit(
            copy / name,
            auto_map=dict.fromkeys(["AutoConfig", "AutoModel", "AutoFeatureExtractor"], "own.Own"),
        )
    assert extract(copy)[0].shape == (2, 16)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (shutil.rmtree, "is not a folder"),
        (lambda f: (f / "model.safetensors").unlink(), "has no model.safetensors"),
        (lambda f: (f / "preprocessor_config.json").unlink(), "has no preprocessor_config.json"),
        (lambda f: (f / "config.json").write_text("<html>"), "config.json of .* is not usable"),
        (lambda f: edit(f / "config.json", model_type="bert"), "is a bert model, not one of wav2vec2"),
        (lambda f: edit(f / "config.json", conv_stride=[5, 2]), "a frame every 10 samples"),
        (lambda f: edit(f / "config.json", num_hidden_layers=4), "lacks 16 of its weights"),
        (lambda f: edit(f / "config.json", intermediate_size=32), "not a usable speech encoder"),
        (lambda f: edit(f / "preprocessor_config.json", sampling_rate=8000), "audio at 8000 Hz"),
        (lambda f: (f / "model.safetensors").write_bytes(b"cut"), "not a usable speech encoder"),
    ],
)
def test_an_unusable_folder_is_named(copy, spoil, message):
    spoil(copy)
    with pytest.raises(fedaudio.UserError, match=message) as raised:
        extract(copy)
    assert str(copy) in str(raised.value)


def test_a_layer_past_the_last_is_refused(saved):
    with pytest.raises(fedaudio.UserError, match=r"`layer` is 4, but .* has layers 0 to 3"):
        Pretrained(folder=saved / "whisper", layer=4).files(saved)


@pytest.mark.parametrize("options", [{"model": "../a"}, {"model": "/a/b"}, {"model": "a/b", "folder": "c"}])
def test_a_path_is_no_name(options):
    with pytest.raises(ValidationError, match="folder"):
        Pretrained(**options)


def test_without_transformers_the_extra_is_named(saved, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(fedaudio.UserError, match=r"pip install 'fedaudio\[pretrained\]'"):
        Pretrained(folder=saved / "hubert").files(saved)


def test_a_name_is_looked_for_in_the_data_folder(saved, tmp_path):
    features = Pretrained(model="lab/small")
    with pytest.raises(fedaudio.Unavailable, match="lab--small"):
        features.files(tmp_path)
    shutil.copytree(saved / "hubert", tmp_path / features.downloads()[0].folder)
    names = [path.name for path in features.files(tmp_path)]
    assert names == ["config.json", "model.safetensors", "preprocessor_config.json"]
    travelled = pickle.loads(pickle.dumps(features))
    assert torch.equal(travelled.extract([noise(800)])[0], extract(saved / "hubert")[0])


def test_a_failed_download_names_the_way_on(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.list_repo_files", Mock(side_effect=ConnectionError))
    with pytest.raises(fedaudio.Unavailable, match=r"whisper-base could not be fetched.*`folder`"):
        Pretrained().downloads()[0].fetch(fedaudio.Staging(tmp_path, tmp_path))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "layer", "shape"),
    [
        ("openai/whisper-tiny", 2, (50, 384)),
        ("openai/whisper-tiny", 4, (1500, 384)),
        ("facebook/wav2vec2-base-960h", 6, (49, 768)),
    ],
)
def test_published_weights_match_transformers(hub, name, layer, shape):
    folder, waveform = hub(name), noise(16_000 * round(shape[0] / 50))
    [features] = extract(folder, waveform, layer=layer)
    assert features.shape == shape
    torch.testing.assert_close(features, reference(folder, waveform)[layer], atol=1e-3, rtol=1e-4)


@pytest.mark.slow
def test_a_download_holds_what_is_read_and_is_as_large_as_stated(hub, tmp_path):
    hub("openai/whisper-tiny")
    features = Pretrained(model="openai/whisper-tiny")
    [download] = features.downloads()
    download.fetch(fedaudio.Staging(tmp_path / download.folder, tmp_path))
    files = features.files(tmp_path)
    assert sorted(files) == sorted((tmp_path / download.folder).glob("[!.]*"))
    assert sum(path.lstat().st_size for path in files) == pytest.approx(download.size, rel=0.01)
