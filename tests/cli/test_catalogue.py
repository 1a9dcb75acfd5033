from typing import Literal

import pytest
from typer.testing import CliRunner

import fedaudio
from fedaudio.cli import app


class Mine(fedaudio.Algorithm):
    """Works on [clients, parameters].

    At length [/].
    """

    mu: float
    """How hard to pull."""
    mode: Literal["soft", "hard"] = "soft"


@pytest.fixture
def plugins(register):
    register(algorithms={"mine": Mine})
    return lambda *name: CliRunner().invoke(
        app, ["plugins", *name], catch_exceptions=False, env={"COLUMNS": "80"}
    )


def test_the_list_has_each_plugins_summary_and_options(plugins):
    text = plugins().stdout
    for expected in (
        "crema_d",
        "awgn",
        "wandb",
        "Works on [clients, parameters].",
        'mu (required), mode = "soft"',
    ):
        assert expected in text
    assert "At length" not in text and "…" not in text
    assert max(map(len, text.splitlines())) <= 80


def test_one_plugin_is_explained_in_full(plugins):
    text = plugins("mine").stdout
    for expected in ("mine (algorithm)", "At length [/].", "How hard to pull.", "One of: soft, hard."):
        assert expected in text


def test_a_misspelt_name_gets_the_nearest(plugins):
    result = plugins("fedavj")
    assert result.exit_code == 2 and "Did you mean fedavg?" in result.stderr


def test_a_files_plugins_are_explained(plugins, tmp_path):
    code = "import fedaudio\nclass A(fedaudio.Noise):\n 'Hums.'\n hertz: int = 50\n"
    (tmp_path / "hum.py").write_text(
        f"{code}@fedaudio.hookimpl\ndef fedaudio_noise_models(): return {{'hum': A}}"
    )
    text = plugins(str(tmp_path / "hum.py")).stdout
    assert text.startswith("hum (noise)\nHums.") and "awgn" not in text
    assert text.index("hertz = 50") < text.index("share =")
    assert "no Python file" in plugins(str(tmp_path / "humm.py")).stderr
