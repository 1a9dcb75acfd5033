from pathlib import Path

import librosa
import numpy as np
import torch

from fedaudio_builtin.datasets.synthetic import Synthetic


def test_clips_are_repeatable_distinct_and_of_varied_length():
    dataset = Synthetic(speakers=5, clips_per_speaker=6)
    clips = dataset.load(Path()).clips
    waveforms = [dataset.read(clip) for clip in clips]
    assert all(w.dtype == torch.float32 and 0.1 < w.abs().max() <= 1 for w in waveforms)
    assert len({len(w) for w in waveforms}) > len(clips) / 2
    assert torch.equal(dataset.read(clips[3]), waveforms[3])
    assert not torch.equal(Synthetic(speakers=5, seed=1).read(clips[3]), waveforms[3])


def test_folds_keep_speakers_apart_and_test_every_clip_once():
    corpus = Synthetic().load(Path())
    for fold in corpus.folds.values():
        assert not {corpus.clips[i].speaker for i in fold.train} & {
            corpus.clips[i].speaker for i in fold.test
        }
    assert sorted(i for fold in corpus.folds.values() for i in fold.test) == list(range(len(corpus.clips)))


def test_speakers_differ_in_pitch_more_than_their_own_clips_do():
    dataset, pitches = Synthetic(speakers=8, clips_per_speaker=8), {}
    for clip in dataset.load(Path()).clips:
        waveform = dataset.read(clip).numpy()
        loudest = np.convolve(waveform**2, np.ones(1024), "valid").argmax()
        vowel = waveform[loudest : loudest + 1024]
        pitch = librosa.yin(vowel, fmin=70, fmax=350, sr=16000, frame_length=1024, center=False)[0]
        pitches.setdefault(clip.speaker, []).append(np.log(pitch))
    between = np.std([np.median(own) for own in pitches.values()])
    assert between > 2 * np.median([np.std(own) for own in pitches.values()])
