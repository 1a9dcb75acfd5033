import pytest

from fedaudio import UserError
from fedaudio.experiment.table import load_table


def baselines(source):
    return {cell.label: cell.baseline and cell.baseline.label for cell in load_table(source).cells}


def test_a_file_overrides_the_one_it_extends_key_by_key(write):
    write("seeds = [1, 2]\nclient = { lr = 0.5, epochs = 3 }", "base.toml")
    (cell,) = load_table(write("extends = 'base.toml'\nseeds = [7]\nclient.lr = 0.25")).cells
    client = cell.experiment.client
    assert (cell.experiment.general.seeds, client.lr, client.epochs) == ((7,), 0.25, 3)


def test_a_path_is_relative_to_where_it_was_written(write, tmp_path, monkeypatch):
    write("dataset = { name = 'crema_d', root = 'audio' }", "lab/corpora/base.toml")
    write("extends = 'corpora/base.toml'\nfeatures = { name = 'apc', checkpoint = 'a.ckpt' }", "lab/apc.toml")
    path = write("extends = '../lab/apc.toml'", "mine/a.toml")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))

    def loaded(overrides):
        return load_table(path, overrides).cells[0].experiment

    assert loaded({}).dataset.root == tmp_path / "lab/corpora/audio"
    assert loaded({}).features.checkpoint == tmp_path / "lab/a.ckpt"
    assert loaded({"dataset.root": "audio"}).dataset.root == tmp_path / "audio"
    assert loaded({"dataset.root": "~/audio"}).dataset.root == tmp_path / "home/audio"


def test_a_fault_is_laid_at_the_file_that_wrote_it(write):
    write("client.lr = -1", "base.toml")
    with pytest.raises(UserError, match=r"base\.toml: client\.lr"):
        load_table(write("extends = 'base.toml'\nclient.epochs = 2"))


def test_a_circle_of_files_is_shown(write):
    write("[[cells]]\nextends = 'a.toml'", "b.toml")
    with pytest.raises(UserError, match=r"a\.toml -> b\.toml -> a\.toml"):
        load_table(write("extends = 'b.toml'", "a.toml"))


def test_a_file_can_extend_the_benchmark_that_it_is_named_after(write):
    (cell,) = load_table(write("extends = 'crema_d'", "crema_d.toml")).cells
    assert cell.experiment.federation.clients_per_round == 7


def test_a_misspelt_benchmark_gets_the_nearest_name():
    with pytest.raises(UserError, match="Did you mean quickstart"):
        load_table("quikstart")


def test_cells_share_the_keys_above_them_and_not_each_others():
    first, second = load_table({"client": {"lr": 0.5}, "cells": [{"client": {"epochs": 2}}, {}]}).cells
    assert [(c.experiment.client.lr, c.experiment.client.epochs) for c in (first, second)] == [
        (0.5, 2),
        (0.5, 1),
    ]
    assert (first.label, second.label) == ("client.epochs=2", "fedavg")


def test_a_cell_is_compared_with_the_nearest_baseline_around_it():
    cells = [
        {"label": "a"},
        {"label": "outer", "baseline": True},
        {"cells": [{"label": "b"}, {"label": "c"}]},
        {"cells": [{"label": "inner", "baseline": True}, {"label": "d"}]},
        {"cells": [{"label": "lone", "baseline": True}]},
    ]
    expected = {
        "a": "outer",
        "outer": None,
        "b": "outer",
        "c": "outer",
        "inner": None,
        "d": "inner",
        "lone": None,
    }
    assert baselines({"cells": cells}) == expected


def test_a_baseline_serves_its_own_dataset_alone():
    cells = [{"extends": "crema_d", "label": "a", "baseline": True}, {"extends": "iemocap", "label": "b"}]
    assert baselines({"cells": cells}) == {"a": None, "b": None}


def test_two_copies_of_a_table_keep_their_own_baselines_and_can_be_told_apart():
    copies = [{"extends": "table4", "client": {"epochs": epochs}} for epochs in (1, 2)]
    cells = load_table({"cells": copies}, only="crema_d", where={"noise.awgn.snr_db": 10}).cells
    assert [(cell.label, cell.baseline and cell.baseline.label) for cell in cells] == [
        ("baseline, client.epochs=1", None),
        ("SNR 10 dB, client.epochs=1", "baseline, client.epochs=1"),
        ("baseline, client.epochs=2", None),
        ("SNR 10 dB, client.epochs=2", "baseline, client.epochs=2"),
    ]


def test_a_table_of_two_corpora_does_not_take_the_first_ones_title(write):
    path = write("[[cells]]\nextends = 'crema_d'\n[[cells]]\nextends = 'iemocap'", "emotion.toml")
    assert load_table(path).title == "emotion"


def test_the_papers_figures_are_not_handed_down_to_cells():
    assert load_table({"extends": "crema_d", "cells": [{}]}).cells[0].paper is None
