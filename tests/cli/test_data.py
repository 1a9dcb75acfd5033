"""Downloads, from a server on this machine that stands in for every real address."""

import hashlib
import http.server
import io
import os
import pty
import shutil
import subprocess
import sys
import tarfile
import threading
import types
import zipfile
from collections import Counter

import numpy as np
import pooch
import pytest
import requests
import soundfile
import tomli_w
import torch
from typer.testing import CliRunner

import fedaudio
from fedaudio.cli import app
from fedaudio.cli import run as run_command
from fedaudio.components import staging
from fedaudio_builtin.datasets import crema_d, esc50, speech_commands, urbansound8k


def wav(hertz=440):
    buffer = io.BytesIO()
    soundfile.write(buffer, np.sin(np.arange(2000) * hertz / 2546) / 2, 16_000, format="WAV")
    return buffer.getvalue()


def tar(files):
    """Text in place of bytes makes a link."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname, content = tarfile.SYMTYPE, content, b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def sha256(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.hits[self.path] += 1
        if self.path not in self.server.files:
            return self.send_error(404)
        content = self.server.files[self.path]
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(
            content[: len(content) // 2] if self.server.hits.total() <= self.server.drops else content
        )

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """Serves `files`, and cuts off the first `drops` answers. A request for another host fails the test."""
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.files, server.hits, server.drops = {}, Counter(), 0
    server.url = f"http://127.0.0.1:{server.server_port}"
    get = requests.get

    def get_from_here(url, **options):
        assert url.startswith(f"{server.url}/")
        return get(url, **options)

    monkeypatch.setattr(requests, "get", get_from_here)
    monkeypatch.setattr(pooch.core, "time", types.SimpleNamespace(sleep=lambda seconds: None))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FEDAUDIO_DATA", str(tmp_path / "data"))
    return tmp_path / "data"


def command(line, typed=None):
    return CliRunner().invoke(app, line.split(), typed, {"COLUMNS": "200"}, catch_exceptions=False)


def visible(data):
    return sorted(path.name for path in data.glob("[!.]*"))


SONGS = {f"{n}.wav": wav(300 + 2000 * (n % 2) + n) for n in range(4)}


def third_party(url, checksum):
    class Birds(fedaudio.Dataset):
        folder, landmarks = "birds", ("*.wav",)
        download = fedaudio.Download(
            "Birds", folder, "CC0", 3_000_000, lambda to: to.archive(f"{url}/birds.tgz", checksum)
        )

        def load(self, root):
            clips = [fedaudio.Clip(p.stem, int(p.stem) % 2, p, p.stem) for p in sorted(root.glob("*.wav"))]
            return fedaudio.Corpus(clips, "ab", {1: fedaudio.Fold([0, 1], [2, 3])})

    def needing(base, name):
        class Needy(base):
            _number: float = 0

            def files(self, data):
                if not (path := data / "numbers" / name / "value").exists():
                    raise fedaudio.Unavailable(f"No {name}.")
                self._number = float(path.read_text())
                return [path]

            def downloads(self):
                def fetch(to):
                    to.file(f"{url}/{name}", "value")

                return [fedaudio.Download(name, f"numbers/{name}", "MIT", 5_000, fetch)]

        return Needy

    class Gain(needing(fedaudio.Features, "gain")):
        def extract(self, waveforms):
            return [self._number * waveform.reshape(-1, 20) for waveform in waveforms]

    class Wind(needing(fedaudio.Noise, "wind")):
        def corrupt_audio(self, waveform, rng):
            return waveform + self._number * torch.randn_like(waveform)

    return {"datasets": {"birds": Birds}, "features": {"gain": Gain}, "noise_models": {"wind": Wind}}


@pytest.fixture
def birds(server, data, register, tiny):
    """mine.toml, in which a third party's corpus, weights and noise are all to be downloaded."""
    server.files = {"/birds.tgz": tar(SONGS), "/gain": b"2", "/wind": b"0.1"}
    register(**third_party(server.url, sha256(server.files["/birds.tgz"])))
    experiment = tiny | {"dataset": {"name": "birds"}, "features": {"name": "gain"}, "noise": {"wind": True}}
    (data.parent / "mine.toml").write_text(tomli_w.dumps(experiment | {"federation": {"rounds": 1}}))


RUN = "run mine.toml --engine reference --workers 1 --no-report"


def test_a_third_partys_download_is_listed_fetched_once_and_checked(birds, server, data):
    def listed():
        return [line.split() for line in command("data list").stdout.splitlines() if line.startswith("birds")]

    assert listed() == [["birds", "3.0", "MB", "CC0", "no"]]
    assert command("data check birds").exit_code == 1
    first, again = command("data download birds"), command("data download birds")
    assert (first.exit_code, again.exit_code, server.hits) == (0, 0, {"/birds.tgz": 1})
    assert "Fetching Birds (3.0 MB; CC0)" in first.stderr and "4 clips in" in again.stderr
    assert {path.name: path.read_bytes() for path in (data / "birds").iterdir()} == SONGS
    assert listed()[0][4:6] == ["4", "clips"]
    assert command("data check birds --workers 1").exit_code == 0
    os.truncate(data / "birds/2.wav", 1000)
    damaged = command("data check birds --workers 1")
    assert damaged.exit_code == 1 and "2.wav: cut off" in damaged.stdout


def test_the_folder_can_be_moved_and_the_plugins_files_decide_the_run(birds, server, data, tmp_path):
    assert command("data download mine.toml").exit_code == command(RUN).exit_code == 0
    (tmp_path / "probe").touch()
    assert (data / "numbers/gain/value").stat().st_mode == (tmp_path / "probe").stat().st_mode
    server.files.clear()
    shutil.move(data, tmp_path / "moved")
    assert "1 of 1 runs ended earlier" in command(f"{RUN} --data moved").stderr
    (tmp_path / "moved/numbers/wind/value").write_text("0.9")
    assert command(f"{RUN} --data moved").exit_code == 0
    records = [fedaudio.RunRecord(folder) for folder in tmp_path.glob("results/mine/runs/*")]
    assert len({record.rounds()[0]["train/loss"] for record in records}) == 2


def test_away_from_a_terminal_nothing_is_asked_or_fetched(birds, server):
    result, rehearsal = command(RUN, "y\n"), command(f"{RUN} --dry-run")
    assert (result.exit_code, server.hits) == (2, {}) and "y/N" not in result.output
    assert "`fedaudio data download birds` fetches Birds (3.0 MB; CC0)" in result.stderr
    assert "would offer to fetch:\n  Birds (3.0 MB; CC0)\n  gain (5.0 kB; MIT)\n  wind" in rehearsal.stdout


@pytest.mark.parametrize(("agreed", "exit_code", "requests_made"), [(True, 0, 3), (False, 2, 0)])
def test_at_a_terminal_a_run_offers_what_it_lacks(
    birds, server, monkeypatch, agreed, exit_code, requests_made
):
    questions = []
    monkeypatch.setattr(run_command, "_at_a_terminal", lambda: True)
    monkeypatch.setattr(run_command, "_confirm", lambda question: questions.append(question) or agreed)
    assert (command(RUN).exit_code, server.hits.total()) == (exit_code, requests_made)
    (question,) = questions
    assert "lacks:\n  Birds (3.0 MB; CC0)\n  gain (5.0 kB; MIT)\n  wind (5.0 kB; MIT)\nFetch into" in question


@pytest.mark.parametrize("dataset", ["iemocap", "birds --set dataset.root=elsewhere"])
def test_nothing_is_offered_for_a_cell_that_could_not_run_anyway(birds, dataset):
    result = command(f"{RUN} --dry-run --set dataset.name={dataset}")
    assert "Not found" in result.stdout and "would offer" not in result.stdout


@pytest.mark.parametrize(("typed", "exit_code"), [(b"Y\n", 11), (b"\n", 10), (b"\x04", 10), (b"", 10)])
def test_only_a_typed_yes_is_consent_and_silence_does_not_hang(typed, exit_code):
    script = (
        "import fcntl, sys, termios; from fedaudio.cli import run; before = run._at_a_terminal();"
        "fcntl.ioctl(0, termios.TIOCSCTTY, 0); assert run._at_a_terminal() and not before;"
        "run.SECONDS_TO_ANSWER = 0.1; sys.exit(10 + run._confirm('Fetch?'))"
    )
    keyboard, terminal = pty.openpty()
    os.write(keyboard, typed)
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    done = subprocess.run([sys.executable, "-c", script], **streams, start_new_session=True, timeout=60)
    os.close(keyboard), os.close(terminal)
    assert done.returncode == exit_code


def test_a_dropped_connection_is_tried_again(birds, server):
    server.drops = 2
    assert (command("data download birds").exit_code, server.hits) == (0, {"/birds.tgz": 3})


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"drops": 99}, "could not be fetched (ChunkedEncodingError)"),
        ({"files": {}}, "could not be fetched (HTTP 404)"),
        ({"files": {"/birds.tgz": tar({"0.wav": wav()})}}, "its checksum is not sha256:"),
    ],
)
def test_a_failed_download_says_why_and_leaves_nothing(birds, server, data, changes, cause):
    vars(server).update(changes)
    result = command("data download birds")
    assert (result.exit_code, visible(data)) == (1, []) and cause in result.stderr


def test_an_interrupted_unpacking_is_not_found_and_is_finished_later(birds, server, data, monkeypatch):
    def unpack_half(packed, folder):
        folder.mkdir()
        (folder / "9.wav").touch()
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(staging, "_unpack", unpack_half)
        assert command("data download birds").exit_code == 130
    assert "Not found" in command("data check birds").stdout
    assert "Not found" in command(f"data check birds --set dataset.root={data}").stdout
    assert (command("data download birds").exit_code, server.hits.total()) == (0, 1)
    assert sorted(path.name for path in data.rglob("*.wav")) == list(SONGS)


def test_what_is_there_is_never_replaced(birds, server, data):
    (data / "birds").mkdir(parents=True)
    (data / "birds/mine.txt").touch()
    result = command("data download birds")
    assert (result.exit_code, server.hits, visible(data / "birds")) == (1, {}, ["mine.txt"])
    assert "Nothing is overwritten" in result.stderr
    (data / "birds/mine.txt").unlink()
    assert command("data download birds").exit_code == 0


def test_a_misspelt_name(data):
    result = command("data download crema-d")
    assert result.exit_code == 2 and "Did you mean crema_d?" in result.stderr


@pytest.mark.parametrize(
    "archive",
    [
        tar({"../../out": b"x"}),
        tar({"up": "../..", "up/out": b"x"}),
        b"<html>Sign in</html>",
        tar(SONGS)[:999],
    ],
    ids=["climbs out", "links out", "no archive", "cut off"],
)
def test_an_unsound_archive_is_refused(server, tmp_path, archive):
    server.files["/a"] = archive
    with pytest.raises(fedaudio.UserError, match="cannot be unpacked"):
        fedaudio.Staging(tmp_path / "files", tmp_path / "scratch").archive(f"{server.url}/a")
    assert visible(tmp_path) == ["scratch"]


def test_no_name_leads_out_of_the_folder(server, tmp_path):
    server.files["/a"] = zipped({"../../out": b"x"})
    to = fedaudio.Staging(tmp_path / "files", tmp_path / "scratch")
    to.archive(f"{server.url}/a")
    with pytest.raises(fedaudio.UserError, match="outside"):
        to.file(f"{server.url}/a", "../out")
    assert list(tmp_path.rglob("out")) == [tmp_path / "files/out"]


def serve_as(module, archive, server, monkeypatch):
    server.files["/archive?download=1"] = archive
    monkeypatch.setattr(module, "_ADDRESS", f"{server.url}/archive?download=1")
    monkeypatch.setattr(module, "_CHECKSUM", f"md5:{hashlib.md5(archive).hexdigest()}", raising=False)


def test_speech_commands_has_no_top_folder(server, data, monkeypatch):
    files = {f"./{word}/{who}_nohash_0.wav": wav() for word in ("no", "up") for who in "ab"}
    lists = {"./testing_list.txt": b"no/a_nohash_0.wav", "./validation_list.txt": b""}
    serve_as(speech_commands, tar(files | lists), server, monkeypatch)
    assert command("data download speech_commands").exit_code == 0
    assert len(speech_commands.SpeechCommands().load(data / "speech_commands").clips) == 4


def test_urbansound8k_has_one(server, data, monkeypatch):
    table = b"slice_file_name,fsID,fold,classID\n1-0-0-0.wav,1,1,0\n2-0-0-0.wav,2,2,0"
    files = {f"UrbanSound8K/audio/fold{n}/{n}-0-0-0.wav": wav() for n in (1, 2)}
    serve_as(
        urbansound8k, tar(files | {"UrbanSound8K/metadata/UrbanSound8K.csv": table}), server, monkeypatch
    )
    assert command("data download urbansound8k").exit_code == 0
    assert len(urbansound8k.UrbanSound8K().load(data / "UrbanSound8K").clips) == 2


@pytest.mark.parametrize(("clips", "folders"), [(2_000, ["ESC-50"]), (20, [])])
def test_esc50_is_checked_by_its_contents(server, data, monkeypatch, clips, folders):
    names = [f"ESC-50-master/audio/{n % 5 + 1}-{n}-A-{n % 50}.wav" for n in range(clips)]
    serve_as(esc50, zipped(dict.fromkeys(names, b"")), server, monkeypatch)
    result = command("data download esc50")
    assert visible(data) == folders and "non-commercial" in result.stderr
    assert ("Only 20 of 2,000 clips arrived" in result.stderr) == (not folders)


@pytest.mark.parametrize("spelling", ["1040_ITH_SAD_XX", "1040_ITH_SAD_X"])
def test_crema_d_comes_a_file_at_a_time_and_goes_on_where_it_stopped(server, data, monkeypatch, spelling):
    names = ["1001_IEO_HAP_LO", "1091_IEO_HAP_LO", "1040_ITH_SAD_XX"]
    monkeypatch.setattr(crema_d, "_VOTES_ADDRESS", f"{server.url}/votes")
    monkeypatch.setattr(crema_d, "_AUDIO_ADDRESS", server.url)
    monkeypatch.setattr(crema_d, "_FILES", 3)
    server.files = {f"/{name}.wav": wav() for name in (names[0], spelling)} | {
        "/votes": "\n".join(["FileName,MultiModalVote", *(f"{name},H" for name in names)]).encode(),
        f"/{names[1]}.wav": b"version https://git-lfs.github.com/spec/v1\n",
    }
    refused = command("data download crema_d")
    assert visible(data) == [] and "LFS pointer" in refused.stderr and "crema-d-mirror" in refused.stderr
    server.files[f"/{names[1]}.wav"] = wav()
    assert command("data download crema_d").exit_code == 0
    assert [clip.id for clip in crema_d.CremaD().load(data / "CREMA-D").clips] == sorted(names)
    assert (server.hits["/votes"], server.hits[f"/{names[0]}.wav"]) == (1, 1)
