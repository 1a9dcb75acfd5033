import itertools
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
def test_the_plugin_examples_run_as_one_script_with_no_main_guard(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/plugins.md").read_text(), re.DOTALL)
    for word, speaker in itertools.product(("yes", "no"), "abc"):
        (tmp_path / "words" / word).mkdir(parents=True, exist_ok=True)
        soundfile.write(tmp_path / "words" / word / f"{speaker}_0.wav", np.sin(np.arange(4000.0)), 16000)
    use_words = 'fedaudio.run(experiment, set={"dataset.name": "words"}, data=".")'
    (tmp_path / "script.py").write_text("\n".join([*blocks, use_words]))
    subprocess.run([sys.executable, "script.py"], cwd=tmp_path, check=True)
    runs = pd.read_csv(tmp_path / "results/experiment/results.csv")
    assert runs.status.tolist() == ["finished"] * 3
    assert set(runs["algorithm.name"]) == {"fedavg", "loss_weighted"}


@pytest.mark.parametrize(
    "page", sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]), ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
