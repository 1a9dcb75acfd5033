import pytest

import fedaudio
from fedaudio.experiment.table import load_table

SNR = "noise.awgn.snr_db"


def table(algorithm):
    noisy = [{"label": f"{algorithm} at {n}", "noise": {"awgn": {"snr_db": n}}} for n in (10, 20)]
    return load_table({"algorithm": {"name": algorithm}, "cells": [{"label": algorithm}, *noisy]})


@pytest.fixture
def both(results, tmp_path):
    results(table("fedavg"), [[0.70], [0.80]], [[0.30], [0.40]], [[0.50], [0.60]], folder="baselines")
    results(table("fedopt"), [[0.71], [0.83]], [[0.40], [0.50]], [[0.55], []], folder="mine")
    return fedaudio.read_results(tmp_path / "baselines", tmp_path / "mine")


def test_a_method_is_compared_with_the_baseline_under_the_same_noise(both):
    frame = both.view(baseline="algorithm.name=fedavg").table.dropna(subset="baseline")
    assert frame.baseline.tolist() == ["fedavg", "fedavg at 10", "fedavg at 20"]
    assert frame.gain_final.tolist() == pytest.approx([0.02, 0.1, 0.05])
    assert frame.pairs.tolist() == [2, 2, 1]


def test_a_label_is_one_baseline_for_all_and_stays_when_rows_are_picked(both):
    frame = both.view(baseline="fedavg", where={SNR: 10}).table
    assert frame.setting.tolist() == ["fedavg", "fedavg at 10", "fedopt at 10"]
    assert frame.gain_final.tolist()[1:] == pytest.approx([-0.4, -0.3])


def test_columns_cross_the_rows_with_a_key(both, rows):
    names = {"fedopt": "Ours", SNR: "SNR", "SNR=none": "Clean"}
    made = both.view(columns=SNR, baseline="algorithm.name=fedavg", names=names)
    assert rows(made, "Setting")[0] == ["Clean", "SNR=10", "SNR=20"]
    assert rows(made, "Ours")[:2] == [["2/2", "2/2", "1/2"], ["77.00 (8.49)", "45.00 (7.07)", "55.00 n=1/2"]]
    assert rows(made, "Ours")[-1][:2] == ["2.00 (1.41) [-10.71, 14.71] n.s.", "10.00 (0.00) [10.00, 10.00]"]


def test_rows_named_by_too_few_keys_stay_apart(both):
    labels = both.view(rows="algorithm.name", where={SNR: [10, 20]}).table.setting.tolist()
    assert labels[:2] == [f"fedavg, {SNR}=10", f"fedavg, {SNR}=20"] and len(set(labels)) == 4


def test_rows_may_be_named_by_a_key_that_the_picked_ones_lack(both):
    made = both.view(rows=["algorithm.name", SNR], where={SNR: "none"})
    assert made.table.setting.tolist() == ["fedavg", "fedopt"]


def test_a_name_replaces_a_whole_label_or_else_a_part_of_one(results):
    cells = [{"label": f"clean, {name}", "algorithm": {"name": name}} for name in ("fedavg", "fedopt")]
    made = results(load_table({"cells": cells}), *[[[0.5]]] * 2)
    renamed = made.view(names={"fedavg": "FedAvg", "clean, fedopt": "Ours"})
    assert renamed.table.setting.tolist() == ["clean, FedAvg", "Ours"]


def test_the_papers_drop_is_not_shown_against_another_baseline(results, printed):
    made = results(load_table("table4", only="crema_d"), *[[[0.5]]] * 4)
    text = printed(made.view(baseline="SNR 30 dB", measures="best,drop,rounds,paper"))
    assert "68.80 (2.58)" in text and "9.11" not in text and "1.45×" not in text


def test_a_baseline_that_could_be_either_of_two_is_refused(results):
    cells = [
        {"client": {"lr": 0.1}},
        {"client": {"lr": 0.2}},
        {"client": {"lr": 0.3}, "algorithm": {"name": "fedopt"}},
    ]
    with pytest.raises(fedaudio.UserError, match="could be compared with"):
        results(load_table({"cells": cells}), *[[[0.5]]] * 3).view(baseline="algorithm.name=fedavg")


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"only": "syntetic"}, "Did you mean synthetic"),
        ({"where": {SNR: 15}}, "The rows have: none, 10, 20"),
        ({"rows": "algorithm.nme"}, "Did you mean algorithm.name"),
        ({"columns": "noise.awgn.snr"}, f"Did you mean {SNR}"),
        ({"measures": "finl"}, "Did you mean final"),
        ({"baseline": "fedavgg"}, "Did you mean fedavg"),
        ({"names": {"fedoptt": "Ours"}}, "Did you mean fedopt"),
    ],
)
def test_a_wrong_choice_is_named(both, choice, message):
    with pytest.raises(fedaudio.UserError, match=message):
        both.view(**choice)
