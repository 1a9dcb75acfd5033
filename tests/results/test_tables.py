import re

import pytest
from rich.console import Console

from fedaudio import Clip, Corpus, Fold, Results, Unavailable, UserError
from fedaudio.experiment.table import load_table
from fedaudio.results.outcome import Outcome

WHOLE = Corpus([Clip("a", 0), Clip("b", 0)], ["class"], {1: Fold([0], [1])}, "f1")
AT_10_DB = {"only": "crema_d", "where": {"noise.awgn.snr_db": 10}}


@pytest.fixture
def results(record, tmp_path):
    """For each cell, its curves by fold. A curve that ends in None diverged."""

    def build(table, *curves, corpus=WHOLE):
        def run(cell, curve):
            if curve[-1] is None:
                return record(cell, curve[:-1], status="diverged", message="the loss is NaN in round 3")
            return record(cell, curve)

        outcomes = [
            Outcome(cell, corpus, {(fold, 0): run(cell, curve) for fold, curve in enumerate(own, 1)})
            for cell, own in zip(table.cells, curves, strict=True)
        ]
        return Results(table.title, tmp_path, outcomes)

    return build


def printed(results, width=120):
    console = Console(width=width, color_system=None)
    with console.capture() as capture:
        console.print(results)
    return capture.get()


def rows(results, label):
    """The figures after this label, in each table that has it."""
    lines = [re.split(r"\s{2,}", line.strip()) for line in printed(results).splitlines()]
    return [line[1:] for line in lines if line[0] == label]


def test_scores_drops_and_rounds_stand_beside_the_papers(results):
    clean = [[0.56, 0.66, 0.70], [0.56, 0.70, 0.60], [0.10, 0.60, 0.80]]
    noisy = [[0.10, 0.20, 0.60], [0.10, 0.55, 0.40], [0.10, 0.10, 0.50]]
    made = results(load_table("table4", **AT_10_DB), clean, noisy)
    assert "crema_d: macro-F1, %" in printed(made)
    assert rows(made, "baseline") == [
        ["3", "70.00 (10.00)", "58.67 (7.57)", "73.33 (5.77)", "68.80 (2.58)"],
        ["2", "4"],
    ]
    assert rows(made, "SNR 10 dB") == [
        ["3", "50.00 (10.00)", "29.44 (5.85)", "55.00 (5.00)"],
        ["20.00 (10.00)", "18.33 (10.41)", "9.11 (2.24)"],
        ["6 (3.00×) [2/3]", "58 (1.45×)", "> 200", "> 200"],
    ]
    assert made.ok and "Not the paper's" not in printed(made)


def test_a_single_repeat_has_no_deviation_and_last_10_is_ten_evaluations(results):
    made = results(load_table({}), [[0.9, 0.9] + [0.2] * 9 + [0.3]])
    assert rows(made, "fedavg") == [["1", "30.00", "21.00", "90.00"]]


def test_a_diverged_run_is_counted_and_explained_but_never_averaged(results):
    made = results(load_table("table4", **AT_10_DB), [[0.6], [0.8]], [[0.5], [0.99, None]])
    assert rows(made, "SNR 10 dB") == [
        ["1, 1 diverged", "50.00", "50.00", "50.00"],
        ["10.00", "10.00", "9.11 (2.24)"],
        ["> 200", "58 (1.45×)", "> 200", "> 200"],
    ]
    assert "SNR 10 dB, diverged: the loss is NaN in round 3" in printed(made)
    assert not made.ok


def test_a_cell_with_no_finished_run_has_no_figures(results):
    assert rows(results(load_table({}), [[0.9, None]]), "fedavg") == [["1 diverged", "-", "-", "-"]]


def test_a_drop_too_small_to_print_has_no_sign(results):
    made = results(load_table("table4", **AT_10_DB), [[0.5]], [[0.500001]])
    assert rows(made, "SNR 10 dB")[1][0] == "0.00"


def test_the_rows_that_leave_the_papers_setting_are_marked(results):
    changed = {"features": {"name": "mel"}, "federation": {"rounds": 20}}
    cells = [{"extends": "crema_d", "label": "same"}, {"extends": "crema_d", "label": "other", **changed}]
    made = results(load_table({"cells": cells}), [[0.5]], [[0.5]])
    assert rows(made, "same")[0][-1] == rows(made, "other †")[0][-1] == "68.80 (2.58)"
    assert "† Not the paper's setting: features.name=mel, federation.rounds=20." in printed(made)


def test_where_the_corpus_lies_is_no_part_of_the_setting(results):
    table = load_table("crema_d", {"dataset.root": "elsewhere", "trackers.wandb": False})
    assert "†" not in printed(results(table, [[0.5]]))


def test_a_partial_corpus_gets_none_of_the_papers_figures(results):
    partial = Corpus(
        [Clip("a", 0), Clip("b", 0)], ["class"], {1: Fold([0], [1])}, "f1", partial="3 of 5 folds"
    )
    text = printed(results(load_table("table4", **AT_10_DB), [[0.5]], [[0.5]], corpus=partial))
    assert "Partial corpus (3 of 5 folds)" in text and "Paper" not in text


@pytest.mark.parametrize(
    ("source", "options"),
    [
        ("crema_d", {"demo": True}),
        ("crema_d", {"overrides": {"dataset.name": "synthetic"}}),
        ({"paper": {"best": "1.00"}}, {}),
    ],
)
def test_synthetic_audio_says_so_and_gets_none_of_the_papers_figures(results, source, options):
    text = printed(results(load_table(source, **options), [[0.5]]))
    assert "SYNTHETIC" in text and "Paper" not in text


def test_the_papers_doubtful_rows_carry_their_footnote(results):
    made = results(load_table("table4", only="urbansound8k"), *[[[0.5]]] * 4)
    assert len(rows(made, "SNR 30 dB *")) == 3
    assert printed(made).count("* The paper's code also speeds up") == 1


@pytest.mark.parametrize("text", ["[bold]a[/b]", "[/]", ":smile:", "=1+1"])
def test_users_text_is_printed_as_it_is(results, text):
    assert repr(results(load_table({"title": text, "label": text}), [[0.5]])).count(text) == 2


@pytest.mark.parametrize(
    ("problem", "mark", "ok"), [(Unavailable, "missing", True), (UserError, "error", False)]
)
def test_a_cell_that_was_not_run_says_why(tmp_path, problem, mark, ok):
    made = Results("", tmp_path, [Outcome(load_table("iemocap").cells[0], None, {}, problem("No [audio]."))])
    assert rows(made, "fedavg") == [[mark, "-", "-", "-", "53.80 (6.61)"]]
    assert "Not run: No [audio]." in printed(made)
    assert made.ok is ok and made.runs.empty


@pytest.mark.parametrize("name", ["table3", "table4", "table5"])
def test_no_figure_is_cut_or_folded_at_80_columns(results, name):
    table = load_table(name)
    made = results(table, *[[[0.1, 0.9], [0.1, 0.86], [0.1, 0.1], [None]]] * len(table.cells))
    figure = re.compile(r"[\d.]+ \([\d.]+×?\)(?: \[\d/\d\])?|> \d+")
    narrow = printed(made, 80)
    assert max(map(len, narrow.splitlines())) <= 80 and "…" not in narrow
    assert figure.findall(narrow) == figure.findall(printed(made, 200))


def test_a_narrower_terminal_folds_figures_but_loses_none(results):
    text = printed(results(load_table("crema_d"), [[0.1, 0.9], [0.1, 0.86]]), 50)
    assert all(part in text for part in ("88.00", "(2.83)", "49.00", "(1.41)", "68.80", "(2.58)"))
