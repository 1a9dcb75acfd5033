import shutil

import pytest

import fedaudio
from fedaudio.experiment.table import load_table


def finals(results):
    return {outcome.label: sorted(outcome.scores("final").values()) for outcome in results.outcomes}


def test_rows_keep_the_files_order_whichever_command_made_them(results):
    for level in (30, 10):
        made = results(
            load_table("table4", only="crema_d", where={"noise.awgn.snr_db": level}), [[0.7]], [[0.5]]
        )
    assert list(finals(made)) == ["baseline", "SNR 10 dB", "SNR 30 dB"]


def test_one_label_for_two_settings_gains_what_differs(results):
    results(load_table({"label": "mine"}), [[0.5]])
    made = results(load_table({"label": "mine"}, {"client.lr": 0.3}), [[0.6]])
    assert finals(made) == {"mine, client.lr=0.1": [0.5], "mine, client.lr=0.3": [0.6]}


def test_a_row_that_never_began_gives_way_to_a_later_one_of_its_name(results):
    results(load_table({"label": "mine"}), [[]])
    assert finals(results(load_table({"label": "mine"}, {"client.lr": 0.3}), [[0.6]])) == {"mine": [0.6]}


def test_a_new_label_replaces_the_old(results):
    results(load_table({"label": "old"}), [[0.5], [0.6]])
    assert finals(results(load_table({"label": "new"}), [[0.5]])) == {"new": [0.5, 0.6]}


def test_runs_of_older_code_are_left_out_and_counted(results, printed):
    results(load_table({}), [[0.1], [0.2], [0.3]], code="old")
    made = results(load_table({}), [[0.9]], code="new")
    assert finals(made) == {"fedavg": [0.9]}
    assert "3 earlier runs with other code or data left out." in printed(made)


def test_folders_pool_only_what_has_the_same_code_and_count_a_run_once(results, printed, tmp_path):
    results(load_table({}), [[0.1], [0.2], [0.9, ...]], folder="a")
    results(load_table({}), [[0.25], [0.3]], folder="b", first_fold=2)
    results(load_table({}), [[0.9]], folder="c", code="edited")
    made = fedaudio.read_results(*(tmp_path / name for name in "abca"))
    assert finals(made) == {"fedavg, in a": [0.1, 0.2, 0.3], "fedavg, in c": [0.9]}
    assert "counts once" in printed(made)
    assert finals(fedaudio.read_results(tmp_path)) == finals(made)


def test_a_run_can_be_read_alone_after_a_move(results, rows, tmp_path):
    first = results(load_table("crema_d"), [[0.5], [0.6]]).records[0]
    moved = shutil.move(first.folder, tmp_path / "é x")
    assert rows(fedaudio.read_results(moved), "fedavg") == [
        ["1/2", "50.00", "50.00", "50.00", "68.80 (2.58)"]
    ]


def test_curves_are_a_row_a_round(results):
    frame = results(load_table({}), [[0.5], [0.6, 0.7, ...]]).curves
    scored = frame.dropna()[["setting", "fold", "status", "round", "test/f1"]]
    assert len(frame) == 6 and scored.to_numpy().tolist() == [
        ["fedavg", 1, "finished", 2, 0.5], ["fedavg", 2, "unfinished", 2, 0.6],
        ["fedavg", 2, "unfinished", 4, 0.7],
    ]  # fmt: skip


def test_a_line_cut_short_and_windows_line_ends_change_nothing(results):
    made = results(load_table({}), [[0.5, 0.6]])
    path = made.records[0].folder / "metrics.jsonl"
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n") + b'\r\n{"round": 5, "tr')
    assert finals(fedaudio.read_results(made.out)) == {"fedavg": [0.6]}


@pytest.mark.parametrize(
    ("name", "text"),
    [("metrics.jsonl", "oops\n"), ("metrics.jsonl", ""), ("run.json", "[]"), ("rows.json", '{"format": 1}')],
)
def test_a_damaged_file_is_named(results, name, text):
    made = results(load_table({}), [[0.5]])
    (made.records[0].folder / name).write_text(text)
    with pytest.raises(fedaudio.UserError, match=f"{name} is damaged"):
        repr(fedaudio.read_results(made.out))


def test_a_folder_without_runs_is_refused(tmp_path):
    with pytest.raises(fedaudio.UserError, match="no runs in"):
        fedaudio.read_results(tmp_path)
    with pytest.raises(fedaudio.UserError, match="not a folder"):
        fedaudio.read_results(tmp_path / "absent")
