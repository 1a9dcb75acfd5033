"""The shipped files against the paper's settings and figures, written out a second time."""

import pytest

from fedaudio.experiment.table import load_table

SC, IE, CD, US = "speech_commands", "iemocap", "crema_d", "urbansound8k"

# Features, normalisation, seeds, rounds; then the baseline's cohort, rate and score.
CORPORA = {
    SC: ("mel", "clip", 5, 5000, 106, 0.1, "88.62 (0.51)"),
    IE: ("apc", "speaker", 1, 200, 8, 0.01, "53.80 (6.61)"),
    CD: ("apc", "speaker", 1, 200, 7, 0.1, "68.80 (2.58)"),
    US: ("mel", "clip", 1, 300, 10, 0.075, "52.49 (7.34)"),
}
CENTRALIZED = {SC: "91.36 (0.30)", IE: "58.95 (4.95)", CD: "70.05 (1.12)", US: "62.83 (4.17)"}
# Corpus, alpha, cohort; FedAvg's rate and score; FedOPT's.
TABLE3 = [
    (SC, None, 106, 0.1, "88.62 (0.51)", 0.05, "91.05 (0.23)"),
    (SC, None, 212, 0.3, "88.44 (0.41)", 0.01, "90.82 (0.09)"),
    (SC, None, 424, 0.2, "89.00 (0.24)", 0.01, "90.91 (0.29)"),
    (IE, None, 8, 0.01, "53.80 (6.61)", 0.01, "55.45 (6.78)"),
    (CD, None, 7, 0.1, "68.80 (2.58)", 0.1, "64.78 (2.94)"),
    (CD, None, 21, 0.1, "68.93 (3.34)", 0.1, "66.51 (2.30)"),
    (CD, None, 36, 0.1, "67.63 (3.87)", 0.1, "64.93 (4.33)"),
    (US, 0.5, 10, 0.075, "59.23 (4.21)", 0.1, "57.53 (5.46)"),
    (US, 0.5, 25, 0.075, "59.52 (4.84)", 0.1, "61.16 (7.72)"),
    (US, 0.1, 10, 0.075, "52.49 (7.34)", 0.1, "51.13 (5.46)"),
    (US, 0.1, 25, 0.075, "54.01 (6.87)", 0.1, "56.07 (7.84)"),
]
TARGETS = {
    "table4": {SC: (0.65, 0.75), IE: (0.35, 0.45), CD: (0.55, 0.65), US: (0.2, 0.25)},
    "table5": {SC: (0.75, 0.85), IE: (0.35, 0.45), CD: (0.55, 0.65), US: (0.35, 0.45)},
}
# Corpus, level, drop, rounds to each target.
NOISY = {
    "table4": [
        (SC, 10, "27.12 (2.11)", "> 5000", "> 5000"),
        (SC, 20, "12.74 (0.64)", "910 (1.52×)", "2110 (2.32×)"),
        (SC, 30, "4.48 (0.39)", "775 (1.29×)", "1485 (1.63×)"),
        (IE, 10, "5.99 (1.90)", "66 (1.32×)", "142 (1.65×)"),
        (IE, 20, "5.56 (2.32)", "59 (1.18×)", "111 (1.29×)"),
        (IE, 30, "4.82 (2.78)", "55 (1.10×)", "103 (1.20×)"),
        (CD, 10, "9.11 (2.24)", "58 (1.45×)", "> 200"),
        (CD, 20, "4.43 (2.40)", "47 (1.18×)", "149 (1.73×)"),
        (CD, 30, "1.58 (2.40)", "42 (1.05×)", "128 (1.48×)"),
        (US, 10, "28.07 (3.43)", "184 (3.93×)", "> 300"),
        (US, 20, "25.51 (4.23)", "145 (3.09×)", "211 (3.44×)"),
        (US, 30, "24.59 (4.43)", "157 (3.56×)", "176 (2.87×)"),
    ],
    "table5": [
        (SC, 0.1, "0.38 (0.16)", "1050 (1.75×)", "2450 (2.69×)"),
        (SC, 0.3, "2.23 (0.25)", "1460 (2.43×)", "3710 (4.08×)"),
        (SC, 0.5, "5.25 (0.28)", "2335 (3.89×)", "> 5000"),
        (IE, 0.1, "4.38 (4.10)", "56 (1.13×)", "106 (1.24×)"),
        (IE, 0.3, "9.64 (1.91)", "80 (1.61×)", "> 200"),
        (IE, 0.5, "19.43 (6.53)", "> 200", "> 200"),
        (CD, 0.1, "0.39 (2.85)", "51 (1.28×)", "112 (1.30×)"),
        (CD, 0.3, "4.68 (1.16)", "84 (2.00×)", "> 200"),
        (CD, 0.5, "8.68 (3.76)", "134 (3.36×)", "> 200"),
        (US, 0.1, "0.71 (7.12)", "101 (1.21×)", "186 (1.32×)"),
        (US, 0.3, "4.62 (7.49)", "153 (1.83×)", "211 (1.50×)"),
        (US, 0.5, "10.98 (7.41)", "221 (2.66×)", "> 300"),
    ],
}


def protocol(corpus, algorithm="fedavg", alpha=0.1, cohort=None, lr=None, noise=None):
    """An experiment in the paper's setting; with no options, the corpus's baseline."""
    features, normalise, seeds, rounds, first_cohort, first_lr, _ = CORPORA[corpus]
    rounds = 30 if algorithm == "centralized" else 50 if (corpus, algorithm) == (IE, "fedopt") else rounds
    dirichlet = {"name": "dirichlet", "clients": 50, "alpha": alpha, "min_size": 5}
    decay = 1e-4 if algorithm == "centralized" else 0
    written = {
        "seeds": list(range(seeds)),
        "normalise": normalise,
        "dataset": {"name": corpus},
        "features": {"name": features},
        "partitioner": dirichlet if corpus == US else {"name": "speaker"},
        "noise": noise or {},
        "model": {"name": "conv_gru", "hidden": 128, "dropout": 0.1},
        "client": {"lr": lr or first_lr, "batch_size": 16, "epochs": 1, "momentum": 0, "weight_decay": decay},
        "algorithm": {"name": algorithm} | ({"server_lr": 0.001} if algorithm == "fedopt" else {}),
        "aggregator": {"name": "mean", "weighting": "examples"},
        "federation": {"rounds": rounds, "clients_per_round": cohort or first_cohort, "eval_every": 2},
    }
    return load_table(written).cells[0].experiment.settings()


def settings(cell):
    return cell.experiment.settings() | {"targets": []}


@pytest.mark.parametrize("corpus", CORPORA)
def test_a_corpus_file_is_the_baseline(corpus):
    (cell,) = load_table(corpus).cells
    assert (settings(cell), cell.paper.figures.best) == (protocol(corpus), CORPORA[corpus][-1])


def test_table3():
    expected = {(corpus, best): protocol(corpus, "centralized") for corpus, best in CENTRALIZED.items()}
    for corpus, alpha, cohort, fedavg_lr, fedavg, fedopt_lr, fedopt in TABLE3:
        expected[corpus, fedavg] = protocol(corpus, "fedavg", alpha, cohort, fedavg_lr)
        expected[corpus, fedopt] = protocol(corpus, "fedopt", alpha, cohort, fedopt_lr)
    cells = load_table("table3").cells
    assert len(cells) == 26
    assert {(cell.corpus, cell.paper.figures.best): settings(cell) for cell in cells} == expected
    assert not any(cell.paper.differences for cell in cells)


@pytest.mark.parametrize("name", NOISY)
def test_tables_4_and_5(name):
    cells = load_table(name).cells
    assert len(cells) == 16
    noisy = [cell for cell in cells if cell.baseline]
    for cell, (corpus, level, drop, *rounds) in zip(noisy, NOISY[name], strict=True):
        white = name == "table4"
        noise = {"awgn": {"snr_db": level}} if white else {"label_errors": {"ratio": level, "sparsity": 0.4}}
        assert settings(cell) == protocol(corpus, noise=noise)
        assert settings(cell.baseline) == protocol(corpus)
        assert cell.baseline.paper.figures.best == CORPORA[corpus][-1]
        assert cell.experiment.general.targets == TARGETS[name][corpus]
        assert cell.paper.rounds_to == dict(zip(TARGETS[name][corpus], rounds, strict=True))
        assert (cell.paper.figures.drop, cell.paper.differences) == (drop, [])
        assert ("speeds up" in cell.paper.figures.note) == (white and corpus == US)
