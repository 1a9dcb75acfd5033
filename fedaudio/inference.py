"""A finished run's model, applied to audio files as the run applied it to its test clips."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from fedaudio.components.corpus import Clip, Corpus, Segments
from fedaudio.components.dataset import Dataset
from fedaudio.components.features import Features
from fedaudio.components.files import data_folder
from fedaudio.data.examples import Examples, window
from fedaudio.data.extraction import Extraction
from fedaudio.data.survey import fingerprint_files
from fedaudio.errors import UserError
from fedaudio.experiment.draft import user_path
from fedaudio.experiment.schema import Normalise
from fedaudio.experiment.table import load_table
from fedaudio.orchestrator import build_module
from fedaudio.results.record import RunRecord
from fedaudio.training.evaluation import clip_probabilities
from fedaudio.training.module import Classifier

File = str | PathLike[str]
Speakers = str | Iterable[str] | None

_SEGMENTS_A_BATCH = 64
# These have no part in a prediction, so their plugins need not be installed.
_ONLY_FOR_TRAINING = ("dataset", "partitioner", "noise", "aggregator", "trackers")


class LooseFiles(Dataset):
    """Reads clips that belong to no corpus."""

    def load(self, root: Path) -> Corpus:
        raise NotImplementedError


@dataclass(frozen=True)
class TrainedModel:
    module: Classifier = field(repr=False)
    """The LightningModule, on the CPU and in evaluation mode."""
    classes: list[str]
    features: Features
    normalise: Normalise
    segments: Segments | None

    def predict(self, files: File | Iterable[File], speakers: Speakers = None) -> Any:
        """The name of a file's likeliest class, or a list of them for several files."""
        names = self.probabilities(files, speakers).idxmax(axis=1).tolist()
        return names[0] if isinstance(files, str | PathLike) else names

    def probabilities(self, files: File | Iterable[File], speakers: Speakers = None) -> pd.DataFrame:
        """A row for each file and a column for each class.

        A model trained with `normalise = "speaker"` needs `speakers`: a name for each file, or one for all.
        """
        paths = [Path(file) for file in ([files] if isinstance(files, str | PathLike) else files)]
        table = np.empty((len(paths), len(self.classes)))
        for rows in self._normalised_together(len(paths), speakers):
            table[rows] = self._apply([paths[row] for row in rows])
        return pd.DataFrame(table, pd.Index(map(str, paths), name="file"), self.classes)

    def _normalised_together(self, count: int, speakers: Speakers) -> list[list[int]]:
        if self.normalise != "speaker":
            return [[row] for row in range(count)]
        if speakers is None:
            raise UserError(
                "This model was trained on features normalised over each speaker's clips. Give several "
                "files of each speaker, with speakers=[a name for each file], or one name for them all."
            )
        names = [speakers] * count if isinstance(speakers, str) else list(speakers)
        if len(names) != count:
            raise UserError(f"There are {count} files but {len(names)} speakers. Name one for each file.")
        groups = defaultdict(list)
        for row, name in enumerate(names):
            groups[name].append(row)
        if lone := [name for name, rows in groups.items() if len(rows) == 1]:
            warnings.warn(
                f"Speaker {lone[0]} has a single file. Normalising it alone removes its level and timbre, "
                "which the model was trained to use. Give more files of that speaker.",
                stacklevel=3,
            )
        return list(groups.values())

    @torch.no_grad()
    def _apply(self, paths: Sequence[Path]) -> np.ndarray:
        clips = [Clip(str(path), 0, user_path(path)) for path in paths]
        frames = Extraction(LooseFiles(), self.features, {}, 0).chunk(clips)
        if self.normalise == "speaker" and len(frames.frames) == 1:
            raise UserError(
                f"{paths[0]} is its speaker's only file and has a single frame of features, which "
                "normalising over the speaker would erase. Give more files of that speaker."
            )
        span = window(self.segments, self.features.frames_per_second, training=False)
        examples = Examples.cut(frames, np.arange(len(clips)), [""] * len(clips), self.normalise, span)
        batches = np.split(
            np.arange(len(examples)), range(_SEGMENTS_A_BATCH, len(examples), _SEGMENTS_A_BATCH)
        )
        logits = [
            self.module.predict_step(examples.batch(ids, np.full(len(ids), -1)), number)
            for number, ids in enumerate(batches)
        ]
        return clip_probabilities(torch.cat(logits), examples.clips).numpy()


def load_model(
    run: str | Path | RunRecord, *, data: str | Path | None = None, set: Mapping[str, Any] | None = None
) -> TrainedModel:
    """The model that a finished run's final score is for. `run` is its folder, or its record.

    `data` is the data folder, for features that have weights. `set` says where files have moved to, as in
    {"features.folder": "encoders/mine"}.
    """
    record = run if isinstance(run, RunRecord) else RunRecord(user_path(run))
    if not (facts := record.facts()):
        raise UserError(f"{record.folder} is not a run's folder. Those are in runs/, in a folder of results.")
    if facts["status"] != "finished":
        raise UserError(f"{record.folder} has no model, since its status is {facts['status']}.")
    config = {key: value for key, value in record.config().items() if key not in _ONLY_FOR_TRAINING}
    experiment = load_table(config, set).cells[0].experiment
    if fingerprint_files(experiment.features.files(data_folder(data))) != facts["feature_weights"]:
        raise UserError(f"The features' weights are not those that {record.folder} was trained on.")

    with torch.random.fork_rng(devices=[]):
        module = build_module(experiment, facts["width"], len(facts["classes"]))
    try:
        weights = record.weights()
    except Exception as error:  # What a damaged file raises depends on where the damage is.
        raise UserError(f"{record.folder / 'model.pt'} is missing or damaged.") from error
    try:
        weights.load_into(module)
    except RuntimeError as error:
        name = experiment.names["model"]
        raise UserError(
            f"The weights in {record.folder} do not fit the model {name} as it now is."
        ) from error
    segments = facts["segments"] and Segments(**facts["segments"])
    return TrainedModel(
        module.eval(), facts["classes"], experiment.features, experiment.general.normalise, segments
    )
