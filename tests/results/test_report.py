import csv
import re
import shutil
import subprocess
from html.parser import HTMLParser

import matplotlib
import pytest
from typer.testing import CliRunner

import fedaudio
from fedaudio.cli import app
from fedaudio.experiment.table import load_table
from fedaudio.results.plots.speakers import accuracies
from fedaudio.results.report.gallery import plots

LABELS = ["<script>alert(1)</script>", "=1+1", "a_b&c%", r"[1] $\oops{ #~^ | --", "*é α 中"]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts, self.addresses = set(), set(), []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts.add(text)


@pytest.fixture
def awkward(results):
    cells = [{"label": label, "noise": {"awgn": {"snr_db": n}}} for n, label in enumerate(LABELS[1:])]
    table = load_table(
        {"title": LABELS[0], "targets": [0.5], "cells": [{"label": LABELS[0], "baseline": True}, *cells]}
    )
    return results(table, *[[[0.1, 0.6], [0.2, 0.4]]] * len(LABELS), notes=[LABELS[3]])


def test_a_report_has_every_file_and_users_text_stays_text(awkward):
    folder = awkward.report().parent
    page = Page((folder / "index.html").read_text("utf-8"))
    assert set(LABELS) <= page.texts and "script" not in page.tags
    assert len(page.addresses) == 5 and all(address.startswith("data:") for address in page.addresses)
    with (folder / "tables.csv").open(encoding="utf-8") as file:
        assert [row["setting"] for row in csv.DictReader(file)] == [LABELS[0], "'=1+1", *LABELS[2:]]
    markdown = (folder / "tables.md").read_text("utf-8")
    assert r"| a\_b\&c% | 2/2 | 50.00 (14.14) |" in markdown and not re.search(r"(?<!\\)<", markdown)
    assert r"a\_b\&c\% & 2/2 & 50.00 (14.14)" in (folder / "tables.tex").read_text("ascii")
    for name in ("curves", "noise_awgn_snr_db", "confusion", "speakers"):
        assert (folder / f"plots/synthetic-{name}.png").read_bytes().startswith(b"\x89PNG")
        assert (folder / f"plots/synthetic-{name}.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles_and_fits_the_page(awkward, results, tmp_path):
    from fedaudio.results.report.latex import as_latex

    paper = results(load_table("table4", only="urbansound8k"), *[[[0.1, 0.9], [0.1], [None]]] * 4, folder="b")
    tables = as_latex(LABELS[3], {section: section.grids() for section in awkward.sections + paper.sections})
    preamble = r"\documentclass[twocolumn]{article}\usepackage{booktabs}\begin{document}x"
    (tmp_path / "paper.tex").write_text(f"{preamble}\n{tables}\\end{{document}}")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "paper"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0 and "Overfull" not in done.stdout, done.stdout


def test_the_plots_show_the_tables_numbers(results):
    table = load_table("table4", only="crema_d")
    made = results(table, [[0.2, 0.8], [0.4, 0.6]], [[0.1], [0.3]], [[0.5], [0.9, None]], [[0.3, ...], []])
    drawn = {plot.name: plot.figure for plot in plots(made.sections[0], "rounds")}
    clean, *_, lower, upper = drawn["curves"].axes[0].lines
    assert clean.get_xydata().ravel() == pytest.approx([2, 30, 4, 70])
    assert [lower.get_ydata()[0], upper.get_ydata()[0]] == pytest.approx([55, 65])
    legend = [text.get_text() for text in drawn["curves"].legends[0].texts]
    assert legend == ["baseline", "SNR 10 dB", "SNR 20 dB (1 of 2 runs)", "SNR 30 dB (unfinished)"]
    assert drawn["noise.awgn.snr_db"].axes[0].lines[0].get_xydata().ravel() == pytest.approx([10, 20, 20, 50])
    colours = matplotlib.colormaps["Blues"]([[0.75, 0.25], [0.0, 1.0]], bytes=True)
    assert drawn["confusion"].axes[0].images[0].get_array().tolist() == colours.tolist()
    assert accuracies(made.outcomes[0]).tolist() == [7 / 8, 7 / 8]


@pytest.mark.slow
def test_a_large_report_has_each_corpus_own_plots(results):
    table = load_table("table4")
    folder = results(table, *[[[0.1, 0.5]]] * len(table.cells)).report().parent
    pictures = {path.name: path.read_bytes() for path in folder.glob("plots/*.png")}
    assert len(set(pictures.values())) == 16 and "iemocap-curves.png" in pictures


def test_the_command_takes_every_choice_and_replaces_only_its_own_plots(results, tmp_path):
    def costing(score):
        return [[{"test/f1": score, "communication/bytes": 5e6}, ...]]

    results(load_table({"label": "mu=1"}), costing(0.5), folder="a")
    results(load_table({"algorithm": {"name": "fedopt"}}), costing(0.6), folder="b")
    folder = tmp_path / "a/comparison/plots"
    folder.mkdir(parents=True)
    for name, text in {"mine.png": "", "old.png": "", ".drawn": "old"}.items():
        (folder / name).write_text(text)
    choices = ["--baseline", "mu=1", "--name", "mu=1 = μ=1", "--against", "bytes", "--title", "Ours"]
    done = CliRunner().invoke(app, ["report", str(tmp_path / "a"), str(tmp_path / "b"), *choices])
    assert done.exit_code == 0 and "Against μ=1" in done.output and "Ours" in done.output
    assert sorted(path.name for path in folder.glob("*.png")) == ["mine.png", "synthetic-curves.png"]


@pytest.mark.parametrize("options", [["--against", "time"], ["--name", "x"], ["--where", "x"]])
def test_a_wrong_option_gets_a_message(results, options):
    done = CliRunner().invoke(app, ["report", str(results(load_table({}), [[0.5]]).out), *options])
    assert done.exit_code == 2 and done.output.startswith(f"Error: {options[0]}")


def test_a_sweep_whose_report_fails_keeps_its_runs_and_their_record_repeats_them(tiny, tmp_path, capsys):
    (tmp_path / "report").write_text("a file in the way")
    options = {"engine": "reference", "workers": 1}
    made = fedaudio.run(tiny, set={"seeds": [3]}, out=tmp_path, report=True, **options)
    assert made.ok and made.page is None and "no report was made" in capsys.readouterr().err
    assert repr(fedaudio.read_results(tmp_path)) == repr(made)

    (record,) = made.records
    facts, counts = record.facts(), record.counts()
    assert {"python", "fedaudio", "torch"} <= facts["versions"].keys() and facts["engine"] == "reference"
    assert facts["plugins"]["algorithm"]["class"].startswith("fedaudio_builtin.")
    right, clips = map(sum, zip(*counts["speakers"].values(), strict=True))
    assert right / clips == pytest.approx(record.rounds()[-1]["test/accuracy"])
    assert sum(row[n] for n, row in enumerate(counts["confusion"])) == right

    (again,) = fedaudio.run(record.folder / "config.toml", out=tmp_path / "again", **options).records
    assert again.id == record.id and again.facts()["fingerprint"] == facts["fingerprint"]
    assert again.weights().parameters.equal(record.weights().parameters)
