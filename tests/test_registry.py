from importlib.metadata import EntryPoint, entry_points

import pytest

import fedaudio
from fedaudio import UserError, registry
from fedaudio.experiment.table import load_table


class Mine(fedaudio.Algorithm):
    pass


class Unfinished(fedaudio.Aggregator):
    pass


class Misspelt(fedaudio.Noise):
    def corrupt_label(self, labels, classes, rng):
        return labels * 0


def test_every_kind_has_a_built_in_that_came_by_entry_point_and_none_is_faulty():
    installed = registry.installed()
    assert {kind for (kind, _), owner in installed.owners.items() if owner == "FedAudio"} == {*registry.KINDS}
    assert installed.faults == []


def test_registering_again_replaces_the_earlier_hooks(register):
    register(algorithms={"old": Mine})
    register(algorithms={"new": Mine})
    names = registry.available("algorithm")
    assert names["new"] is Mine and "fedavg" in names and "old" not in names


@pytest.mark.parametrize(
    ("hooks", "message"),
    [
        (
            {"aggregator": {}},
            "test has an unknown hook, fedaudio_aggregator. Did you mean fedaudio_aggregators",
        ),
        (
            {"algorithms": {"fedavg": Mine}},
            "test offers the algorithm name fedavg, which belongs to FedAudio",
        ),
        ({"aggregators": {"mine": Mine}}, "mine, of the plugin test, must subclass fedaudio.Aggregator"),
        ({"aggregators": {"mine": Mine()}}, "must subclass"),
        ({"aggregators": {"mine": Unfinished}}, "mine, of the plugin test, must define aggregate"),
        ({"aggregators": [Unfinished]}, "fedaudio_aggregators, of the plugin test, must return a dict"),
        ({"noise_models": {"mine": Misspelt}}, "defines corrupt_label, .* Did you mean corrupt_labels"),
    ],
)
def test_a_faulty_plugin_is_named_with_its_fault_and_left_out(register, hooks, message):
    with pytest.raises(UserError, match=message):
        register(**hooks)
    assert registry.offered() == registry.installed()


HOOK = "import fedaudio\nclass A(fedaudio.Algorithm): pass\n{}\ndef {}(): return {{{!r}: A}}"
PACKAGES = {
    "a_greedy": HOOK.format("@fedaudio.hookimpl", "fedaudio_algorithms", "fedavg"),
    "bare": HOOK.format("", "fedaudio_algorithms", "bare"),
    "exits": "raise SystemExit(3)",
    "misspelt": HOOK.format("@fedaudio.hookimpl", "fedaudio_algoritms", "misspelt"),
    "raises": "import fedaudio\n@fedaudio.hookimpl\ndef fedaudio_losses(): return 1 / 0",
    "sound": HOOK.format("@fedaudio.hookimpl", "fedaudio_algorithms", "sound"),
    "stale": "\nimport no_such_module",
}


def test_broken_installed_plugins_are_named_once_and_break_no_other(tmp_path, monkeypatch, capsys):
    for name, code in PACKAGES.items():
        (tmp_path / f"package_{name}.py").write_text(code)
    entries = [EntryPoint(name, f"package_{name}", "fedaudio") for name in PACKAGES]
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(registry, "entry_points", lambda group: [*entries, *entry_points(group=group)])
    registry.installed.cache_clear()
    try:
        for name, module in (("fedavg", "fedaudio_builtin"), ("sound", "package_sound")):
            algorithm = load_table({"algorithm": {"name": name}}).cells[0].experiment.algorithm
            assert type(algorithm).__module__.startswith(module)
        with pytest.raises(
            UserError, match=r"(?s)no algorithm plugin named stale.*stale .* cannot be imported"
        ):
            load_table({"algorithm": {"name": "stale"}})
    finally:
        registry.installed.cache_clear()
    greedy, bare, exits, misspelt, raises, stale = capsys.readouterr().err.splitlines()
    assert "a_greedy" in greedy and "fedavg, which belongs to FedAudio" in greedy
    assert "package_bare" in bare and "needs the decorator" in bare
    assert "package_exits" in exits and "SystemExit" in exits
    assert "package_misspelt" in misspelt and "Did you mean fedaudio_algorithms?" in misspelt
    assert "package_raises" in raises and "ZeroDivisionError" in raises
    assert "'no_such_module', from package_stale.py, line 2" in stale
