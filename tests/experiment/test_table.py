import pytest

from fedaudio import UserError
from fedaudio.experiment.comparison import decisive
from fedaudio.experiment.draft import parse_assignment
from fedaudio.experiment.table import load_table


def labels(*arguments, **options):
    return [cell.label for cell in load_table(*arguments, **options).cells]


def settings(source, overrides):
    return load_table(source, overrides).cells[0].experiment.settings()


@pytest.mark.parametrize(
    ("text", "value"),
    [("1", 1), ("1.0", 1.0), ("1e-3", 0.001), ("[1, 2]", [1, 2]), ("false", False), ("mel", "mel"),
     ("'7'", "7"), ("~/a b/c=d", "~/a b/c=d"), ("{ a = 1 }", {"a": 1})],
)  # fmt: skip
def test_a_value_on_the_command_line_is_toml_or_else_text(text, value):
    assert repr(parse_assignment(f"a.b = {text}", "--set")) == repr(("a.b", value))


def test_another_plugin_drops_the_old_options_in_either_order():
    overrides = [("partitioner.name", "iid"), ("partitioner.clients", 4)]
    for order in (overrides, overrides[::-1]):
        assert settings("urbansound8k", dict(order))["partitioner"] == {"name": "iid", "clients": 4}


def test_the_same_plugin_keeps_its_options():
    assert settings("urbansound8k", {"partitioner.name": "dirichlet"})["partitioner"]["alpha"] == 0.1


def test_false_removes_a_noise_or_a_tracker():
    noisy = {"noise": {"awgn": {"snr_db": 3}, "label_errors": {"ratio": 0.1}}}
    assert list(settings(noisy, {})["trackers"]) == ["wandb"]
    result = settings(noisy, {"noise.awgn": False, "trackers.wandb": False})
    assert (list(result["noise"]), result["trackers"]) == (["label_errors"], {})


def test_a_plugins_option_goes_to_the_cells_whose_plugin_has_it():
    cells = load_table("table4", {"partitioner.clients": 10}).cells
    clients = {cell.corpus: cell.experiment.settings()["partitioner"].get("clients") for cell in cells}
    assert clients == {"speech_commands": None, "iemocap": None, "crema_d": None, "urbansound8k": 10}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"overrides": {"model.dropuot": 0}}, "--set: model.dropuot: .* Did you mean dropout"),
        (
            {"overrides": {"partitioner.clients": 10}, "only": "crema_d"},
            "--set: partitioner.clients: no such",
        ),
        ({"overrides": {"title": "a"}}, "--set: title: .* only be written in a file"),
        ({"overrides": {"dataset": "crema_d"}}, "--set: dataset: should be a table"),
        ({"only": "cremad"}, "--only: .* Did you mean crema_d"),
        ({"where": {"noise.awgn.snr": 10}}, "--where: .* Did you mean noise.awgn.snr_db"),
        ({"where": {"noise.awgn.snr_db": 15}}, "--where: .* have: 10, 20, 30"),
        ({"where": {"dataset.name": "iemocap", "features.name": "mel"}}, "--where: no cell meets"),
    ],
)
def test_a_fault_on_the_command_line_names_the_option(options, message):
    with pytest.raises(UserError, match=message):
        load_table("table4", **options)


def test_only_keeps_the_files_order():
    cells = load_table("table5", only=["crema_d", "iemocap"]).cells
    assert [cell.corpus for cell in cells] == ["iemocap"] * 4 + ["crema_d"] * 4


def test_where_keeps_any_of_its_values_and_the_baseline():
    where = {"noise.awgn.snr_db": [10, 30]}
    assert labels("table4", only="crema_d", where=where) == ["baseline", "SNR 10 dB", "SNR 30 dB"]


def test_where_picks_by_the_file_and_set_then_changes_the_picked_cells():
    key = "federation.clients_per_round"
    where = {key: 10, "partitioner.alpha": 0.1, "algorithm.name": "fedopt"}
    assert labels("table3", {key: 2}, "urbansound8k", where) == ["fedopt, α 0.1, 2 a round"]


def test_a_picked_cell_is_still_named_by_what_sets_it_apart():
    cells = [{"client": {"lr": lr}} for lr in (0.1, 0.2)]
    assert labels({"cells": cells}, where={"client.lr": 0.2}) == ["client.lr=0.2"]


def test_set_can_supply_a_required_key():
    assert settings({"noise": {"awgn": {}}}, {"noise.awgn.snr_db": 5})["noise"] == {"awgn": {"snr_db": 5}}


def test_only_the_root_itself_is_incidental():
    assert decisive({"dataset": {"root": "a", "root_note": "C"}}) == {"dataset.root_note": "C"}


def test_a_default_label_has_only_the_keys_that_the_cell_wrote():
    cells = [{}, {"algorithm": {"name": "fedopt"}}, {"client": {"lr": 0.5}}]
    assert labels({"cells": cells}) == ["fedavg", "algorithm.name=fedopt", "client.lr=0.5"]


def test_a_demo_is_small_synthetic_and_without_the_papers_figures():
    table = load_table("table5", demo=True)
    assert (table.name, len(table.cells)) == ("table5-demo", 16)
    for cell, full in zip(table.cells, load_table("table5").cells, strict=True):
        assert (cell.corpus, cell.label, cell.paper) == (full.corpus, full.label, None)
        assert cell.experiment.noise == full.experiment.noise
        assert cell.experiment.dataset.synthetic and cell.experiment.federation.rounds <= 100


def test_a_demo_keeps_the_ratios_of_rates_and_cohorts_whatever_is_picked():
    def small(cohort):
        where = {"algorithm.name": "fedavg", "federation.clients_per_round": cohort}
        (cell,) = load_table("table3", {"federation.rounds": 3}, where=where, demo=True).cells
        assert cell.experiment.federation.rounds == 3
        return cell.experiment.client.lr, cell.experiment.federation.clients_per_round

    lr, share = small(106)
    assert small(212) == pytest.approx((3 * lr, 2 * share))
