from pathlib import Path

from pydantic import BaseModel, Field

from fedaudio import Clip, Corpus, Dataset, Download, Segments, Staging, UserError
from fedaudio_builtin.datasets.listing import audio_files, cross_validation, shortfall
from fedaudio_builtin.datasets.metadata import read_table

_CLASSES = (
    "air_conditioner",
    "car_horn",
    "children_playing",
    "dog_bark",
    "drilling",
    "engine_idling",
    "gun_shot",
    "jackhammer",
    "siren",
    "street_music",
)
_FOLDS = range(1, 11)
_TABLE = "UrbanSound8K.csv"
_ADDRESS = "https://zenodo.org/record/1203745/files/UrbanSound8K.tar.gz?download=1"
_CHECKSUM = "md5:9aa69802bbf37fb986f71ec1483a196e"


def _fetch(staging: Staging) -> None:
    staging.archive(_ADDRESS, _CHECKSUM, top="UrbanSound8K")


class _Slice(BaseModel):
    file: str = Field(alias="slice_file_name", min_length=1)
    source: int = Field(alias="fsID")
    fold: int = Field(ge=_FOLDS[0], le=_FOLDS[-1])
    label: int = Field(alias="classID", ge=0, lt=len(_CLASSES))


class UrbanSound8K(Dataset):
    """UrbanSound8K: 10 kinds of city sound, scored by macro-F1 over the 10 published folds."""

    folder = "UrbanSound8K"
    landmarks = ("audio/fold[0-9]*/[0-9]*-*-*-*", "fold[0-9]*/[0-9]*-*-*-*")
    how_to_get = f"UrbanSound8K is at {_ADDRESS}."
    download = Download("UrbanSound8K", folder, "CC BY-NC, non-commercial use only", 6_023_741_708, _fetch)

    def load(self, root: Path) -> Corpus:
        # Kaggle's copy has the folds and the table side by side, without audio/ and metadata/.
        audio = {
            fold: audio_files(root / "audio" / f"fold{fold}") or audio_files(root / f"fold{fold}")
            for fold in _FOLDS
        }
        rows = {Path(row.file).stem: row for row in read_table(_find_table(root), _Slice)}
        clips = []
        fold_of_clip = []
        for stem, row in sorted(rows.items()):
            if path := audio[row.fold].get(stem):
                clips.append(Clip(stem, row.label, path, source=str(row.source)))
                fold_of_clip.append(row.fold)
        folds = cross_validation(root, fold_of_clip)
        return Corpus(
            clips=clips,
            classes=_CLASSES,
            folds=folds,
            metric="f1",
            segments=Segments(length=3, train_step=0.5, test_step=1),
            partial=shortfall(folds=(len(folds), len(_FOLDS)), clips=(len(clips), 8_732)),
        )


def _find_table(root: Path) -> Path:
    for table in (root / "metadata" / _TABLE, root / _TABLE):
        if table.is_file():
            return table
    raise UserError(f"{root}: {_TABLE} is neither here nor in metadata/. It comes in {_ADDRESS}")
