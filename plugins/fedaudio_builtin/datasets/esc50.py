import re
from pathlib import Path

from fedaudio import Clip, Corpus, Dataset, Download, Staging, UserError
from fedaudio_builtin.datasets.listing import audio_files, cross_validation, require_whole, shortfall

# In the order of their numbers: animals, nature, people, indoors, outdoors.
CATEGORIES = (
    "dog", "rooster", "pig", "cow", "frog", "cat", "hen", "insects", "sheep", "crow",
    "rain", "sea_waves", "crackling_fire", "crickets", "chirping_birds",
    "water_drops", "wind", "pouring_water", "toilet_flush", "thunderstorm",
    "crying_baby", "sneezing", "clapping", "breathing", "coughing",
    "footsteps", "laughing", "brushing_teeth", "snoring", "drinking_sipping",
    "door_wood_knock", "mouse_click", "keyboard_typing", "door_wood_creaks", "can_opening",
    "washing_machine", "vacuum_cleaner", "clock_alarm", "clock_tick", "glass_breaking",
    "helicopter", "chainsaw", "siren", "car_horn", "engine",
    "train", "church_bells", "airplane", "fireworks", "hand_saw",
)  # fmt: skip
_NAME = re.compile(r"(?P<fold>[1-5])-(?P<source>\d+)-[A-Z]-(?P<label>[1-4]?\d)")
# Kaggle's copy is in audio/audio/, with further copies below that.
_AUDIO_FOLDERS = ("audio", "audio/audio")
_ADDRESS = "https://github.com/karolpiczak/ESC-50/archive/master.zip"


def _fetch(staging: Staging) -> None:
    staging.archive(_ADDRESS, top="ESC-50-master")
    require_whole(Esc50().load(staging.folder).partial)  # A moving branch has no checksum.


class Esc50(Dataset):
    """ESC-50: 50 kinds of everyday sound, scored by accuracy over the 5 published folds."""

    folder = "ESC-50"
    landmarks = tuple(f"{audio}/[1-5]-*-[A-Z]-*" for audio in _AUDIO_FOLDERS)
    how_to_get = f"ESC-50 is at {_ADDRESS}."
    download = Download("ESC-50", folder, "CC BY-NC 3.0, non-commercial use only", 600_000_000, _fetch)

    def load(self, root: Path) -> Corpus:
        clips = recordings(root)
        folds = cross_validation(root, [int(clip.id[0]) for clip in clips])
        return Corpus(
            clips=clips,
            classes=CATEGORIES,
            folds=folds,
            partial=shortfall(folds=(len(folds), 5), clips=(len(clips), 2_000)),
        )


def recordings(root: Path) -> list[Clip]:
    """The clips that are there, however few. A name gives the fold, the source and the category."""
    for folder in _AUDIO_FOLDERS:
        clips = [
            Clip(stem, int(name["label"]), path, source=name["source"])
            for stem, path in audio_files(root / folder).items()
            if (name := _NAME.fullmatch(stem))
        ]
        if clips:
            return clips
    raise UserError(f"{root}: no audio named audio/<fold>-<source>-<take>-<category>.wav.")
