import re
from dataclasses import replace

import pytest

from fedaudio import Unavailable, UserError
from fedaudio.experiment.table import load_table

AT_10_DB = {"only": "crema_d", "where": {"noise.awgn.snr_db": 10}}


def test_scores_drops_and_rounds_stand_beside_the_papers(results, printed, rows):
    clean = [[0.56, 0.66, 0.70], [0.56, 0.70, 0.60], [0.10, 0.60, 0.80]]
    noisy = [[0.10, 0.20, 0.60], [0.10, 0.55, 0.40], [0.10, 0.10, 0.50]]
    made = results(load_table("table4", **AT_10_DB), clean, noisy, folds=3)
    assert "crema_d: macro-F1, %" in printed(made)
    assert rows(made, "baseline") == [
        ["3/3", "70.00 (10.00)", "58.67 (7.57)", "73.33 (5.77)", "68.80 (2.58)"],
        ["2", "4"],
    ]
    # Student's t for 2 degrees of freedom is 4.3027, and 4.3027 × 10 / √3 = 24.84.
    assert rows(made, "SNR 10 dB") == [
        ["3/3", "50.00 (10.00)", "29.44 (5.85)", "55.00 (5.00)"],
        ["20.00 (10.00)", "[-4.84, 44.84] n.s.", "18.33 (10.41)", "[-7.52, 44.19] n.s.", "9.11 (2.24)"],
        ["6 (3.00×) [2/3]", "58 (1.45×)", "> 200", "> 200"],
    ]
    assert made.ok and "Not the paper's" not in printed(made) and "chosen on test data" in printed(made)
    numbers = made.table.set_index("setting").loc["SNR 10 dB"]
    assert numbers[["final", "drop_final", "drop_final_high", "rounds_to_55", "reached_55"]].tolist() == (
        pytest.approx([0.5, 0.2, 0.44841, 6, 2], abs=1e-5)
    )


def test_a_steady_small_drop_is_seen_through_folds_that_differ_widely(results, rows):
    made = results(load_table("table4", **AT_10_DB), [[0.3], [0.6], [0.9]], [[0.28], [0.579], [0.881]])
    assert rows(made, "SNR 10 dB")[1][:2] == ["2.00 (0.10)", "[1.75, 2.25]"]


def test_a_single_repeat_has_no_deviation_and_last_10_is_ten_evaluations(results, rows):
    made = results(load_table({}), [[0.9, 0.9] + [0.2] * 9 + [0.3]])
    assert rows(made, "fedavg") == [["1/1", "30.00", "21.00", "90.00"]]


def test_a_diverged_run_is_counted_and_explained_but_never_averaged(results, printed, rows):
    made = results(load_table("table4", **AT_10_DB), [[0.6], [0.8]], [[0.5], [0.99, None]])
    assert rows(made, "SNR 10 dB") == [
        ["1/2, 1 diverged", "50.00", "50.00", "50.00"],
        ["1", "10.00", "[one pair]", "10.00", "[one pair]", "9.11 (2.24)"],
        ["> 200", "58 (1.45×)", "> 200", "> 200"],
    ]
    assert "SNR 10 dB, diverged: NaN in round 3" in printed(made)
    assert not made.ok


def test_runs_under_way_or_not_begun_are_counted_but_never_averaged(results, rows):
    made = results(load_table("table4", **AT_10_DB), [[0.6], [0.9, ...], []], [[], [], []])
    assert rows(made, "baseline")[0][:2] == ["1/3", "60.00"]
    assert rows(made, "SNR 10 dB")[0] == ["0/3", "-", "-", "-"]
    assert not made.ok and made.runs.status.tolist() == ["finished", "unfinished"]


def test_validation_costs_and_epsilon_are_shown_where_runs_have_them(results, printed, rows):
    def line(test, validation, updates, **rest):
        costs = {"communication/updates": updates, "communication/bytes": 1e6 * updates}
        return {"test/f1": test, "validation/f1": validation, **costs, **rest}

    curves = [
        [line(0.9, 0.1, 7, **{"privacy/epsilon": e}), line(0.6, 0.8, 70), line(0.5, 0.7, 0)] for e in (2, 3)
    ]
    made = results(load_table({}), curves, facts={"validation_noisy": True})
    assert rows(made, "fedavg") == [
        ["2/2", "50.00 (0.00)", "60.00 (0.00)", "66.67 (0.00)", "90.00 (0.00)", "3"]
    ]
    assert "as noisy as the training data" in printed(made)
    assert rows(made.view(measures="cost"), "fedavg") == [["2/2"], ["77", "77.0"]]
    assert made.runs[["validated", "updates", "epsilon"]].to_numpy().tolist() == [[0.6, 77, 2], [0.6, 77, 3]]


def test_a_drop_too_small_to_print_has_no_sign(results, rows):
    made = results(load_table("table4", **AT_10_DB), [[0.5]], [[0.500001]])
    assert rows(made, "SNR 10 dB")[1][0] == "0.00"


def test_the_rows_that_leave_the_papers_setting_are_marked(results, printed, rows):
    changed = {"features": {"name": "mel"}, "federation": {"rounds": 20}}
    cells = [{"extends": "crema_d", "label": "same"}, {"extends": "crema_d", "label": "other", **changed}]
    made = results(load_table({"cells": cells}), [[0.5]], [[0.5]])
    assert rows(made, "same")[0][-1] == rows(made, "other †")[0][-1] == "68.80 (2.58)"
    assert "† Not the paper's setting: features.name=mel, federation.rounds=20." in printed(made)


def test_fewer_repeats_are_marked_until_other_commands_have_made_up_the_rest(results, printed):
    assert "fewer folds than its 5" in printed(results(load_table("crema_d"), [[0.5]] * 4, folds=5))
    assert "†" not in printed(results(load_table("crema_d"), [[0.5]], folds=5, first_fold=5))
    assert "fewer repeats than its 5" in printed(results(load_table("speech_commands"), [[0.5]]))


def test_where_the_corpus_lies_is_no_part_of_the_setting(results, printed):
    table = load_table("crema_d", {"dataset.root": "elsewhere", "trackers.wandb": False})
    assert "†" not in printed(results(table, [[0.5]]))


def test_a_partial_corpus_gets_its_notes_and_none_of_the_papers_figures(results, printed):
    table = load_table("table4", **AT_10_DB)
    text = printed(results(table, [[0.5]], [[0.5]], partial="3 of 5 folds", notes=["Split by clip."]))
    assert (
        "Partial corpus (3 of 5 folds)" in text and "Paper" not in text and text.count("Split by clip.") == 1
    )


@pytest.mark.parametrize(
    ("source", "options"),
    [
        ("crema_d", {"demo": True}),
        ("crema_d", {"overrides": {"dataset.name": "synthetic"}}),
        ({"paper": {"best": "1.00"}}, {}),
    ],
)
def test_synthetic_audio_says_so_and_gets_none_of_the_papers_figures(results, printed, source, options):
    text = printed(results(load_table(source, **options), [[0.5]]))
    assert "SYNTHETIC" in text and "Paper" not in text


def test_the_papers_doubtful_rows_carry_their_footnote(results, printed, rows):
    made = results(load_table("table4", only="urbansound8k"), *[[[0.5]]] * 4)
    assert len(rows(made, "SNR 30 dB *")) == 3
    assert printed(made).count("* The paper's code also speeds up") == 1


@pytest.mark.parametrize("text", ["[bold]a[/b]", "[/]", ":smile:", "=1+1"])
def test_users_text_is_printed_as_it_is(results, text):
    assert repr(results(load_table({"title": text, "label": text}), [[0.5]])).count(text) == 2


@pytest.mark.parametrize(
    ("problem", "mark", "ok"), [(Unavailable, "missing", True), (UserError, "error", False)]
)
def test_a_cell_that_was_not_run_says_why(results, printed, rows, problem, mark, ok):
    made = results(load_table("iemocap"), [[]])
    made = replace(made, outcomes=[replace(made.outcomes[0], records={}, problem=problem("No [audio]."))])
    assert rows(made, "fedavg") == [[mark, "-", "-", "-", "53.80 (6.61)"]]
    assert "Not run: No [audio]." in printed(made)
    assert made.ok is ok and made.runs.empty and made.curves.empty


@pytest.mark.parametrize("name", ["table3", "table4", "table5"])
def test_no_figure_is_cut_or_folded_at_80_columns(results, printed, name):
    table = load_table(name, only="urbansound8k")
    made = results(table, *[[[0.1, 0.9], [0.1, 0.86], [0.1, 0.1], [None]]] * len(table.cells))
    figure = re.compile(r"[\d.]+ \([\d.]+×?\)(?: \[\d/\d\])?|> \d+|\[[-\d., ]+\] n.s.")
    narrow = printed(made, 80)
    assert max(map(len, narrow.splitlines())) <= 80 and "…" not in narrow
    assert sorted(figure.findall(narrow)) == sorted(figure.findall(printed(made, 200)))


def test_a_narrower_terminal_loses_no_figure(results, printed):
    text = printed(results(load_table("crema_d"), [[0.1, 0.9], [0.1, 0.86]]), 50)
    assert all(part in text for part in ("88.00", "(2.83)", "49.00", "(1.41)", "68.80", "(2.58)"))
