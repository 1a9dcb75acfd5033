from fedaudio_builtin.datasets.listing import audio_files


def test_each_clip_is_listed_once_in_its_best_format(tmp_path):
    wanted = ["a.wav", "a-1.WAV", "b.flac", "c.ogg", "d.mp3"]
    for name in [*wanted, "a.flac", "a.mp3", "b.mp3", "._a.wav", "._e.wav", ".DS_Store", "f.txt", "wav"]:
        (tmp_path / name).touch()
    files = audio_files(tmp_path)
    assert list(files) == ["a", "a-1", "b", "c", "d"]
    assert [path.name for path in files.values()] == wanted


def test_a_missing_folder_holds_nothing(tmp_path):
    (tmp_path / "file").touch()
    assert audio_files(tmp_path / "absent") == audio_files(tmp_path / "file") == {}
