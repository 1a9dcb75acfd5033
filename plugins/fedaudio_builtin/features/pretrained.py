import json
import math
import pickle
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from fnmatch import filter as matching
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from pydantic import NonNegativeInt, PrivateAttr, field_validator, model_validator
from torch import Tensor, nn
from torch.nn.functional import gelu, pad

import fedaudio
from fedaudio_builtin.features import hub

DEFAULT = "openai/whisper-base"
# Each one's bytes and licence, so that they can be listed with no network.
KNOWN = {
    "openai/whisper-tiny": (151_000_000, "Apache 2.0"),
    "openai/whisper-base": (290_000_000, "Apache 2.0"),
    "openai/whisper-small": (967_000_000, "Apache 2.0"),
    "facebook/wav2vec2-base-960h": (378_000_000, "Apache 2.0"),
}
# The class in transformers, by the model_type in config.json.
FAMILIES = {
    "wav2vec2": "Wav2Vec2Model",
    "hubert": "HubertModel",
    "wavlm": "WavLMModel",
    "whisper": "WhisperModel",
}
INPUT_SETTINGS = ("preprocessor_config.json", "processor_config.json")
# The first form that is there is used. HuBERT and WavLM were published in the second.
WEIGHT_FORMS = (
    ("model.safetensors", "model-*-of-*.safetensors", "model.safetensors.index.json"),
    ("pytorch_model.bin", "pytorch_model-*-of-*.bin", "pytorch_model.bin.index.json"),
)

STEP = 320
FRAME = 400
LONGEST_PIECE = 30 * fedaudio.SAMPLE_RATE  # Whisper's limit. For the others, it bounds attention's cost.


class Pretrained(fedaudio.Features):
    """A layer of a frozen speech encoder from Hugging Face: wav2vec 2.0, HuBERT, WavLM or Whisper."""

    model: str | None = None
    """Its name on the Hugging Face hub. Without this or `folder`, openai/whisper-base."""
    folder: Path | None = None
    """A folder written by `save_pretrained`, in place of `model`."""
    layer: NonNegativeInt | list[NonNegativeInt] | None = None
    """The transformer layer whose output is taken, or a rising list. 0 is the input. By default, the last."""

    incidental: ClassVar[set[str]] = {"folder"}
    _found: Path | None = PrivateAttr(None)

    @field_validator("model")
    @classmethod
    def _check_name(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
            raise ValueError(f"should be a name on the hub, such as {DEFAULT}. A path goes in `folder`")
        return name

    @field_validator("layer", mode="wrap")
    @classmethod
    def _check_layers(cls, given: object, validate: Callable[[object], Any]) -> Any:
        with suppress(ValueError):
            layer = validate(given)
            if not isinstance(layer, list) or (layer and layer == sorted(set(layer))):
                return layer
        raise ValueError("should be a layer's number from 0, or a rising list such as [2, 4, 6]")

    @model_validator(mode="after")
    def _check_one_source(self) -> Self:
        if self.model and self.folder:
            raise ValueError("give model or folder, not both")
        return self

    @property
    def frames_per_second(self) -> float:
        return fedaudio.SAMPLE_RATE / STEP

    @property
    def repository(self) -> str:
        return self.model or DEFAULT

    @property
    def _layers(self) -> Sequence[int | None]:
        return self.layer if isinstance(self.layer, list) else [self.layer]

    def downloads(self) -> list[fedaudio.Download]:
        if self.folder:
            return []
        size, licence = KNOWN.get(self.repository, (None, hub.UNKNOWN_LICENCE))
        return [
            fedaudio.Download(self.repository, hub.folder_of(self.repository), licence, size, self._fetch)
        ]

    def files(self, data: Path) -> list[Path]:
        """Checks what it can without transformers, whose import would hold up a run on cached features."""
        if find_spec("transformers") is None:
            raise fedaudio.UserError(
                "Pretrained features need transformers. Install it with: pip install 'fedaudio[pretrained]'"
            )
        folder = self.folder or data / hub.folder_of(self.repository)
        if not folder.is_dir():
            if self.folder:
                raise fedaudio.UserError(f"The encoder's `folder` is {folder}, which is not a folder.")
            raise fedaudio.Unavailable(f"The weights of {self.repository} are not in {folder}.")
        names = needed(sorted(path.name for path in folder.iterdir()), str(folder))
        depth = depth_of(folder / "config.json", str(folder))
        if (self._layers[-1] or 0) > depth:
            raise fedaudio.UserError(f"`layer` is {self.layer}, but {folder} has layers 0 to {depth}.")
        self._found = folder
        return [folder / name for name in names]

    @torch.no_grad()
    def extract(self, waveforms: Sequence[Tensor]) -> list[Tensor]:
        folder = hub.located(self._found or self.folder)
        version = tuple(sorted((path.name, path.stat().st_ctime_ns) for path in folder.iterdir()))
        *earlier, last = self._layers
        encoder = load_encoder(folder, last, version)
        # Clip by clip: wav2vec 2.0 normalises over time, so padding would change every frame.
        return [encoder.encode(waveform, earlier) for waveform in waveforms]

    def _fetch(self, staging: fedaudio.Staging) -> None:
        import huggingface_hub  # Slow to import, and most runs never need it.

        name = self.repository
        with hub.reporting_failure(name, "Check the name, or give a copy as the encoder's `folder`."):
            names = needed(huggingface_hub.list_repo_files(name), name)
            config = huggingface_hub.hf_hub_download(name, "config.json", local_dir=staging.folder)
            depth_of(Path(config), name)  # Before gigabytes of the wrong kind of model.
            huggingface_hub.snapshot_download(name, allow_patterns=names, local_dir=staging.folder)


def needed(names: Sequence[str], where: str) -> list[str]:
    """Those of a model's files that are read. None of them is code."""
    forms = ([name for pattern in form for name in matching(names, pattern)] for form in WEIGHT_FORMS)
    groups = {
        "config.json": matching(names, "config.json"),
        "model.safetensors or pytorch_model.bin": next(filter(None, forms), []),
        "preprocessor_config.json, which its feature extractor's save_pretrained writes": [
            name for name in INPUT_SETTINGS if name in names
        ],
    }
    for wanted, found in groups.items():
        if not found:
            raise fedaudio.UserError(f"{where} has no {wanted}.")
    return [name for found in groups.values() for name in found]


def depth_of(config_file: Path, where: str) -> int:
    """How many transformer layers the encoder has. Refuses one that cannot be used."""
    try:
        config = json.loads(config_file.read_bytes())
        if (family := config["model_type"]) not in FAMILIES:
            raise fedaudio.UserError(f"{where} is a {family} model, not one of {', '.join(FAMILIES)}.")
        if family == "whisper":
            return int(config["encoder_layers"])
        if (step := math.prod(config["conv_stride"])) != STEP:
            raise fedaudio.UserError(f"{where} gives a frame every {step} samples, not the usual {STEP}.")
        return int(config["num_hidden_layers"])
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise fedaudio.UserError(f"The config.json of {where} is not usable ({error!r}).") from error


class Encoder:
    """wav2vec 2.0, HuBERT or WavLM, cut off after the wanted layer."""

    overlap = FRAME - STEP
    """Pieces of a long clip share this many samples, so that no frame is lost between them."""

    def __init__(self, network: Any, prepare: Any) -> None:
        self.network, self.prepare = network, prepare

    def encode(self, waveform: Tensor, earlier: Sequence[int | None]) -> Tensor:
        """The outputs of the `earlier` layers and of the last, side by side."""
        waveform = pad(waveform, (0, max(0, FRAME - len(waveform))))
        # Pieces of equal length, so that none is a scrap with no context.
        size = STEP * math.ceil(len(waveform) / math.ceil(len(waveform) / LONGEST_PIECE) / STEP)
        pieces = (waveform[start : start + size + self.overlap] for start in range(0, len(waveform), size))
        return torch.cat([self._with_earlier(piece, earlier)[0] for piece in pieces])

    def _with_earlier(self, piece: Tensor, earlier: Sequence[int | None]) -> Tensor:
        layers, outputs = self._layers(), []
        with ExitStack() as hooks:
            for number in earlier:  # Layers are counted from 1, so this is the one after.
                hooks.enter_context(
                    layers[number].register_forward_pre_hook(lambda _, x: outputs.append(x[0]))
                )
            outputs.append(self._frames(piece))
        return torch.cat(outputs, dim=2)

    def _layers(self) -> Any:
        return self.network.encoder.layers

    def _frames(self, piece: Tensor) -> Tensor:
        return self.network(self._inputs(piece).input_values).last_hidden_state

    def _inputs(self, piece: Tensor) -> Any:
        return self.prepare(
            piece.numpy(), sampling_rate=fedaudio.SAMPLE_RATE, padding="longest", return_tensors="pt"
        )


class WhisperEncoder(Encoder):
    overlap = 0

    def _layers(self) -> Any:
        return self.network.layers

    def _frames(self, piece: Tensor) -> Tensor:
        """The encoder's own `forward` insists on 30 s."""
        network = self.network
        x = gelu(network.conv2(gelu(network.conv1(self._inputs(piece).input_features)))).mT
        x = x + network.embed_positions.weight[: x.shape[1]]
        for layer in network.layers:
            x = layer(x, None)
        return network.layer_norm(x)


@lru_cache(maxsize=2)
def load_encoder(folder: Path, layer: int | None, version: object) -> Encoder:
    """`version` is only part of the cache's key, so that a replaced file is read again."""
    try:
        # Loading draws from the global random generator.
        with quiet_transformers(), torch.random.fork_rng(devices=[]):
            return _load_encoder(folder, layer)
    except Exception as error:  # What a damaged file raises depends on where the damage is.
        cause = str(error).partition("\n")[0]
        if isinstance(error, pickle.UnpicklingError):
            cause = "its weights are damaged, or hold code, which is never run"
        raise fedaudio.UserError(f"{folder} is not a usable speech encoder: {cause}") from error


def _load_encoder(folder: Path, layer: int | None) -> Encoder:
    import transformers

    # The classes are named here, so nothing that the folder's files point to is ever imported.
    family = json.loads((folder / "config.json").read_bytes())["model_type"]
    architecture, whisper = getattr(transformers, FAMILIES[family]), family == "whisper"
    config = architecture.config_class.from_pretrained(folder, local_files_only=True)
    inner = layer is not None and layer < config.num_hidden_layers
    if inner:
        config.num_hidden_layers = layer
    config.update({"decoder_layers": 0} if whisper else {"add_adapter": False})
    network, report = architecture.from_pretrained(
        folder,
        config=config,
        local_files_only=True,
        weights_only=True,
        dtype=torch.float32,
        attn_implementation="eager" if family == "wavlm" else "sdpa",
        output_loading_info=True,
    )
    # transformers would fill them with random numbers.
    if missing := sorted(k for k in report["missing_keys"] if not k.startswith(("decoder.", "masked_spec"))):
        raise ValueError(f"it lacks {len(missing)} of its weights, such as {missing[0]}")
    if inner and (whisper or config.do_stable_layer_norm):
        network.encoder.layer_norm = nn.Identity()  # In these models it belongs after the last layer.

    extractor = transformers.WhisperFeatureExtractor if whisper else transformers.Wav2Vec2FeatureExtractor
    prepare = extractor.from_pretrained(folder, local_files_only=True)
    if prepare.sampling_rate != fedaudio.SAMPLE_RATE:
        raise ValueError(f"it takes audio at {prepare.sampling_rate} Hz, not {fedaudio.SAMPLE_RATE}")
    if isinstance(prepare, transformers.WhisperFeatureExtractor):
        prepare.dither = 0.0
    return WhisperEncoder(network.encoder, prepare) if whisper else Encoder(network, prepare)


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Or every worker draws a progress bar, and lists the weights that were left out on purpose."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
