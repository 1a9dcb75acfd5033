import csv

import pytest

import fedaudio
from fedaudio.experiment.table import load_table
from fedaudio.results.listing import write_results


def rows(out):
    write_results(out)
    with (out / "results.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_a_row_has_the_run_its_scores_as_fractions_and_the_settings_that_vary(record, tmp_path):
    clean, noisy = load_table("table4", only="crema_d").cells[:2]
    record(clean, [0.25, 0.75, 0.5], fold=3, seed=7, label_error_rate=0.0)
    record(noisy, [0.9], status="diverged")
    finished, diverged = rows(tmp_path)
    assert list(finished.items()) == [
        ("dataset", "crema_d"), ("fold", "3"), ("seed", "7"), ("noise.awgn.snr_db", ""), ("metric", "f1"),
        ("final", "0.5"), ("last10", "0.5"), ("best", "0.75"), ("status", "finished"), ("synthetic", "False"),
        ("partial", ""), ("label_error_rate", "0.0"), ("run", "run000"),
    ]  # fmt: skip
    assert [diverged[key] for key in ("noise.awgn.snr_db", "status", "final", "best")] == [
        "10.0",
        "diverged",
        "",
        "",
    ]


def test_one_client_and_all_clients_stay_apart(record, tmp_path):
    for cell in load_table({"cells": [{"federation": {"clients_per_round": n}} for n in (1, 1.0)]}).cells:
        record(cell, [0.5])
    assert [row["federation.clients_per_round"] for row in rows(tmp_path)] == ["1", "1.0"]


@pytest.mark.parametrize(
    ("value", "written"),
    [("=1+1", "'=1+1"), ("@a", "'@a"), ("-a", "'-a"), ('α, "b"\nc', 'α, "b"\nc'), (-5.0, "-5.0")],
)
def test_text_stays_text_and_numbers_stay_numbers(record, register, tmp_path, value, written):
    class Tagged(fedaudio.Algorithm):
        tag: str | float = "plain"

    register(algorithms={"tagged": Tagged})
    for cell in load_table(
        {"algorithm": {"name": "tagged"}, "cells": [{}, {"algorithm": {"tag": value}}]}
    ).cells:
        record(cell, [0.5])
    assert [row["algorithm.tag"] for row in rows(tmp_path)] == ["plain", written]
