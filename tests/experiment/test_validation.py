from pathlib import Path

import numpy as np
import pytest
import tomli_w

import fedaudio
from fedaudio import UserError
from fedaudio.experiment.table import load_table


def experiment(source):
    (cell,) = load_table(source).cells
    return cell.experiment


@pytest.mark.parametrize(
    ("text", "key", "advice"),
    [
        ("sedes = [1]", "sedes", "Did you mean seeds?"),
        ("normalize = 'clip'", "normalize", "Did you mean normalise?"),
        ("extend = 'crema_d'", "extend", "Did you mean extends?"),
        ("[federaton]\nrounds = 3", "federaton", "Did you mean federation?"),
        ("[Client]\nlr = 0.1", "Client", "Did you mean client?"),
        ("[client]\nbatchsize = 3", "client.batchsize", "Did you mean batch_size?"),
        ("[model]\ndropuot = 0.2", "model.dropuot", "Did you mean dropout?"),
        ("[model]\nnmae = 'conv_gru'", "model.nmae", "Did you mean name?"),
        ("[dataset]\nname = 'CREMA-D'", "dataset.name", "Did you mean crema_d?"),
        ("[algorithm]\nname = 3", "algorithm.name", "Choose from: centralized, "),
        ("[noise.agwn]\nsnr_db = 3", "noise.agwn", "Did you mean awgn?"),
        ("[noise.awgn]\nsnr = 3", "noise.awgn.snr", "Did you mean snr_db?"),
        ("[noise.awgn]", "noise.awgn.snr_db", "required"),
        ("[noise]\nname = 'awgn'", "noise.name", "[noise.NAME]"),
        ("noise.awgn = 10", "noise.awgn", "[noise.awgn], or true or false"),
        ("dataset = 'crema_d'", "dataset", 'dataset.name = "crema_d"'),
        ("rounds = 3", "rounds", "Did you mean federation.rounds?"),
        ("[algorithm]\nlr = 0.3", "algorithm.lr", "Did you mean client.lr?"),
        ("[client]\nseeds = [1]", "client.seeds", "above the [table] headings"),
        ("client.lr = -1", "client.lr", "greater than 0 (got -1)"),
        ("client.lr = nan", "client.lr", "finite"),
        ("client.lr = true", "client.lr", "number (got true)"),
        ("client.lr = '0,1'", "client.lr", 'number (got "0,1")'),
        ("federation.rounds = 2.5", "federation.rounds", "integer"),
        ("federation.clients_per_round = 0", "federation.clients_per_round", "a count"),
        ("federation.clients_per_round = 7.0", "federation.clients_per_round", "a count"),
        ("federation.clients_per_round = '10%'", "federation.clients_per_round", "a share"),
        ("seeds = 1", "seeds", "a list in square brackets"),
        ("seeds = [1, 1]", "seeds", "listed twice"),
        ("seeds = []", "seeds", "at least 1"),
        ("folds = [0]", "folds", "greater than 0"),
        ("targets = [65]", "targets", "less than or equal to 1"),
        ("normalise = 'speakr'", "normalise", "'speaker'"),
        ("paper.bets = '1'", "paper.bets", "Did you mean best?"),
        ("[cells]\nlabel = 'a'", "cells", "[[cells]]"),
        ("label = '{client.rl}'", "label", "Did you mean client.lr?"),
        ("extends = 'cremad'", "extends", "Did you mean crema_d?"),
        ("extends = '~nobody-at-all/a.toml'", "extends", "neither a file"),
        ("baseline = true\n[[cells]]", "baseline", "a single cell"),
        ("[[cells]]\nbaseline = true\n[[cells]]\nbaseline = true", "baseline", "two synthetic cells"),
    ],
)
def test_a_fault_is_told_with_its_file_and_key_and_the_way_on(write, text, key, advice):
    path = write(text)
    with pytest.raises(UserError) as caught:
        load_table(path)
    assert str(caught.value).startswith(f"{path}: {key}: ")
    assert advice in str(caught.value)


@pytest.mark.parametrize(("start", "newline"), [("\ufeff", "\n"), ("", "\r\n"), ("\ufeff", "\r\n")])
def test_a_bom_and_crlf_are_read(tmp_path, start, newline):
    path = tmp_path / "windows.toml"
    path.write_bytes((start + newline.join(['title = "α"', "[client]", "lr = 0.3", ""])).encode())
    assert (load_table(path).title, experiment(path).client.lr) == ("α", 0.3)


@pytest.mark.parametrize(
    ("content", "message"), [(b"seeds = [0]\nlr = 0,1", "line 2"), ("seeds = [0]".encode("utf-16"), "UTF-8")]
)
def test_a_file_that_is_not_toml_is_named(tmp_path, content, message):
    (tmp_path / "bad.toml").write_bytes(content)
    with pytest.raises(UserError, match=f"bad.toml: .*{message}"):
        load_table(tmp_path / "bad.toml")


def cohort(write, wanted, population):
    return experiment(write(f"federation.clients_per_round = {wanted}")).federation.cohort_size(population)


@pytest.mark.parametrize(
    ("wanted", "population", "size"),
    [
        ("0.29", 100, 29),
        ("0.05", 8, 1),
        ("1", 8, 1),
        ("1.0", 8, 8),
        ("8", 8, 8),
        ("0.05", 2112, 106),
        ("0.5", 5, 3),
    ],
)
def test_a_cohort_is_a_count_or_a_share(write, wanted, population, size):
    assert cohort(write, wanted, population) == size


def test_a_cohort_larger_than_the_population_is_refused(write):
    with pytest.raises(UserError, match="clients_per_round is 9, but there are 8 clients"):
        cohort(write, 9, 8)


def test_an_algorithms_defaults_give_way_to_the_file():
    central = experiment({"algorithm": {"name": "centralized"}, "federation": {"rounds": 7}})
    assert (central.client.weight_decay, central.federation.rounds) == (1e-4, 7)


def test_noise_keeps_the_files_order(write):
    path = write("noise.label_errors.ratio = 0.1\nnoise.awgn.snr_db = 3")
    assert list(experiment(path).noise) == ["label_errors", "awgn"]


def test_numpy_values_from_a_script_are_accepted():
    made = experiment({"seeds": np.arange(2), "client": {"lr": np.float64(0.5), "epochs": np.int64(2)}})
    assert (made.general.seeds, made.client.lr, made.client.epochs) == ((0, 1), 0.5, 2)


@pytest.mark.parametrize("name", ["speech_commands", "iemocap", "crema_d", "urbansound8k"])
def test_resolved_settings_are_themselves_an_experiment_file(write, name):
    assert experiment(write(tomli_w.dumps(experiment(name).settings()))) == experiment(name)


def test_a_plugins_list_of_paths_is_relative_to_the_file(write, register, tmp_path):
    class Recorded(fedaudio.Noise):
        paths: tuple[Path, ...]

    register(noise_models={"recorded": Recorded})
    assert experiment(write("noise.recorded.paths = ['a.wav']")).noise["recorded"].paths == (
        tmp_path / "a.wav",
    )
