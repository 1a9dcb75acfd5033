import pytest

from fedaudio import UserError
from fedaudio_builtin.datasets.speech_commands import SpeechCommands

# One speaker from each of the published lists, and one from neither.
VALIDATION, TEST, TRAINING = "a69b9b3e", "bb05582b", "004ae714"


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def sides(corpus):
    assert list(corpus.folds) == [1]
    return [[corpus.clips[i].id for i in side] for side in (corpus.folds[1].train, corpus.folds[1].test)]


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "speech_commands_v0.02"
    touch(root, f"yes/{TRAINING}_nohash_0.wav", f"yes/{TEST}_nohash_0.WAV", f"no/{VALIDATION}_nohash_1.flac")
    touch(root, f"yes/{TRAINING}_nohash_0.mp3", f"yes/._{TEST}_nohash_0.wav", "__MACOSX/a_nohash_0.wav")
    touch(root, "_background_noise_/white_noise.wav", "README.md", ".DS_Store")
    return root


def test_words_are_classes_and_names_give_speakers(root):
    corpus = SpeechCommands().load(SpeechCommands(root=root.parent).find(root))
    assert [(clip.id, corpus.classes[clip.label], clip.speaker) for clip in corpus.clips] == [
        (f"no/{VALIDATION}_nohash_1", "no", VALIDATION),
        (f"yes/{TRAINING}_nohash_0", "yes", TRAINING),
        (f"yes/{TEST}_nohash_0", "yes", TEST),
    ]
    assert (corpus.metric, corpus.partial) == ("accuracy", "2 of 35 words, 3 of 105,829 clips")


def test_without_both_lists_the_hash_decides(root):
    expected = [[f"yes/{TRAINING}_nohash_0"], [f"yes/{TEST}_nohash_0"]]
    assert sides(SpeechCommands().load(root)) == expected
    (root / "testing_list.txt").write_text(f"yes/{TEST}_nohash_0.wav\n")
    assert sides(SpeechCommands().load(root)) == expected


@pytest.mark.parametrize("line", ["{}/{}.wav\n", "\ufeff{}\\{}.wav \r\n\r\n"])
def test_the_lists_overrule_the_hash(root, line):
    (root / "validation_list.txt").write_bytes(line.format("yes", f"{TRAINING}_nohash_0").encode())
    (root / "testing_list.txt").write_bytes(line.format("no", f"{VALIDATION}_nohash_1").encode())
    assert sides(SpeechCommands().load(root)) == [[f"yes/{TEST}_nohash_0"], [f"no/{VALIDATION}_nohash_1"]]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        (f"up/{TEST}_nohash_0.wav", "is a training clip"),
        (f"up/{TRAINING}_nohash_0.wav", "is a test clip"),
        ("up/recording.wav", "no audio named"),
    ],
)
def test_too_little_of_the_corpus_says_what_is_lacking(tmp_path, name, cause):
    touch(tmp_path, name)
    with pytest.raises(UserError, match=cause):
        SpeechCommands().load(tmp_path)


def test_the_hash_reproduces_both_published_lists(real_data, tmp_path, monkeypatch):
    lists = real_data / "speech_commands_v0.02_lists"
    validation = (lists / "validation_list.txt").read_text().split()
    test = (lists / "testing_list.txt").read_text().split()
    assert (len(validation), len(test)) == (9_981, 11_005)
    # A listing in memory, since 21,000 files are slow to make and to clear away.
    listing = {}
    for name in [*validation, *test, f"yes/{TRAINING}_nohash_0.wav"]:
        word, file = name.split("/")
        listing.setdefault(tmp_path / word, []).append(file)
    listing[tmp_path] = [folder.name for folder in listing]
    with monkeypatch.context() as patch:
        patch.setattr("os.listdir", listing.get)
        corpus = SpeechCommands().load(tmp_path)
    trained, tested = sides(corpus)
    assert trained == [f"yes/{TRAINING}_nohash_0"]
    assert {f"{clip_id}.wav" for clip_id in tested} == set(test)
    assert corpus.partial == "20,987 of 105,829 clips"


def test_the_real_mini_corpus(real_data):
    root = SpeechCommands().find(real_data)
    assert root == SpeechCommands(root=real_data).find(root) == real_data / "mini_speech_commands"
    corpus = SpeechCommands().load(root)
    assert corpus.classes == ["down", "go", "left", "no", "right", "stop", "up", "yes"]
    assert corpus.partial == "8 of 35 words, 7,997 of 105,829 clips"
    assert [len(side) for side in sides(corpus)] == [6_289, 845]
    train, test = (
        {corpus.clips[i].speaker for i in s} for s in (corpus.folds[1].train, corpus.folds[1].test)
    )
    assert len(train) == 1_398
    assert not train & test
