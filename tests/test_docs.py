import itertools
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
from typer.testing import CliRunner

import fedaudio
from fedaudio import registry
from fedaudio.cli import app
from fedaudio.experiment.files import shipped_names
from fedaudio.experiment.schema import SETTINGS, GeneralSettings
from fedaudio.experiment.table import load_table
from fedaudio.testing import TinyFederation, checks, training

ROOT = Path(__file__).parents[1]


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def blocks(name, language="python"):
    return re.findall(f"```{language}\n(.*?)```", page(name), re.DOTALL)


@pytest.mark.slow
def test_the_tutorial_and_the_test_kits_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in re.findall(
        r"Save this [\w ]*`(.+?)`.*?```\w+\n(.*?)```", page("tutorial.md"), re.DOTALL
    ):
        Path(name).write_text(text)
    Path("test_kit.py").write_text(blocks("testing.md")[0])
    shorter = [
        "federation.rounds=3",
        "algorithm.warmup=2",
        "folds=[1]",
        "dataset.speakers=10",
        "model.hidden=8",
    ]
    listing, run, test, share = map(shlex.split, blocks("tutorial.md", "sh"))
    run += ["--no-report", *(f"--set={key}" for key in shorter)]
    for _, *arguments in (listing, run, share):
        assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
    subprocess.run([sys.executable, "-m", *test, "test_kit.py", "-k", "not engine"], check=True)
    assert pd.read_csv("results/compare/results.csv").status.tolist() == ["finished"] * 3
    assert Path("small_loss/src/small_loss/__init__.py").exists()

    Path("my_idea.py").write_text(Path("my_idea.py").read_text().replace("math.ceil", "round"))
    CliRunner().invoke(app, run[1:], catch_exceptions=False)
    assert len(list(Path("results/compare/runs").iterdir())) == 4


@pytest.mark.slow
def test_the_plugin_examples_run_as_one_script_with_no_main_guard(tmp_path):
    for word, speaker in itertools.product(("yes", "no"), "abc"):
        (tmp_path / "words" / word).mkdir(parents=True, exist_ok=True)
        soundfile.write(tmp_path / "words" / word / f"{speaker}_0.wav", np.sin(np.arange(4000.0)), 16000)
    use_the_rest = [
        "fedaudio.register(sys.modules[__name__])",
        'fedaudio.run(experiment, set={"dataset.name": "words", "model.name": "small"}, data=".")',
    ]
    script = "\n".join([*blocks("plugins.md"), *use_the_rest])
    (tmp_path / "script.py").write_text(script.replace('"rounds": 20', '"rounds": 2'))
    subprocess.run([sys.executable, "script.py"], cwd=tmp_path, check=True)
    runs = pd.read_csv(tmp_path / "results/experiment/results.csv")
    assert runs.status.tolist() == ["finished"] * 2
    assert set(runs["model.name"]) == {"conv_gru", "small"}


@pytest.mark.parametrize(
    ("name", "cls", "options"),
    [("algorithms.md", "Agreement", {"scoring_round": 2}), ("noise.md", "Clipping", {"limit": 0.1})],
)
def test_an_example_plugin_passes_the_checks(name, cls, options):
    exec(next(block for block in blocks(name) if f"class {cls}" in block), module := {"__name__": __name__})
    for check in checks(module[cls], engines=False):
        check(module[cls](**options))


class NoiseAware(fedaudio.Algorithm):
    """After FedLN: in one round every client's energy scores are taken, before and after it trains."""

    def round(self, federation):
        estimating = self.context.round == 2
        cohort = federation.sample(self.context.population if estimating else None)
        updates = federation.train(cohort)
        if estimating:
            threshold = federation.predict(np.concatenate(federation.clients)).logsumexp(1).quantile(0.75)
            for row, client in enumerate(cohort):
                energy = federation.predict(federation.clients[client], updates.trained(row)).logsumexp(1)
                federation.client_state[client] = float((energy >= threshold).float().mean())
        clean = torch.tensor([max(1 - federation.client_state.get(client, 0.0), 0.1) for client in cohort])
        federation.server_step(federation.aggregate(updates, updates.sizes * clean.to(updates.sizes.device)))


def test_the_documented_calls_suffice_for_noise_aware_aggregation():
    training.resume(NoiseAware())
    with TinyFederation(NoiseAware()) as aware, TinyFederation() as plain:
        assert aware.run(1)[0]["test/loss"] == pytest.approx(plain.run(1)[0]["test/loss"])
        aware.run(1)
        assert len(aware.federation.client_state) == 8 and max(aware.federation.client_state.values()) > 0


def test_the_example_table_loads():
    table = load_table(tomllib.loads(blocks("experiments.md", "toml")[0]))
    assert [cell.label for cell in table.cells] == ["baseline", "error ratio 0.1", "error ratio 0.3"]


def test_every_key_option_benchmark_hook_and_check_is_on_its_page():
    keys = [f"{table}.{key}" for table, settings in SETTINGS.items() for key in settings.model_fields]
    options = re.findall(r'"(--[\w-]+)"', (ROOT / "fedaudio/cli/run.py").read_text(encoding="utf-8"))
    expected = {
        "experiments.md": [*GeneralSettings.model_fields, *keys, *options, *shipped_names()],
        "plugins.md": [kind.hook for kind in registry.KINDS.values()],
        "testing.md": [check.__name__ for kind in registry.KINDS.values() for check in checks(kind.base)],
    }
    assert [word for name, words in expected.items() for word in words if f"`{word}" not in page(name)] == []


@pytest.mark.parametrize("file", sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]), ids=lambda f: f.name)
def test_links_lead_somewhere(file):
    def leads(path, anchor):
        target = file.parent / path if path else file
        if not (anchor and target.is_file()):
            return target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
        return anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]

    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", file.read_text(encoding="utf-8"))
    assert [link for link in links if not leads(*link)] == []
