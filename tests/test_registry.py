from importlib.metadata import EntryPoint

import pytest

import fedaudio
from fedaudio import UserError, registry


class Mine(fedaudio.Algorithm):
    pass


class Unfinished(fedaudio.Aggregator):
    pass


def test_every_kind_has_a_built_in_that_came_by_entry_point():
    assert registry.manager().get_plugin("builtin").__name__ == "fedaudio_builtin"
    assert all(registry.available(kind) for kind in registry.KINDS)


def test_registering_again_replaces_the_earlier_hooks(register):
    register(algorithms={"old": Mine})
    register(algorithms={"new": Mine})
    names = registry.available("algorithm")
    assert names["new"] is Mine and "fedavg" in names and "old" not in names


@pytest.mark.parametrize(
    ("hooks", "message"),
    [
        ({"aggregator": {}}, "unknown hook 'fedaudio_aggregator'.* fedaudio_aggregators"),
        ({"aggregators": {"mean": Unfinished}}, "builtin and test both offer the aggregator name mean"),
        ({"aggregators": {"mine": Mine}}, "mine, of the plugin test, must subclass fedaudio.Aggregator"),
        ({"aggregators": {"mine": Mine()}}, "must subclass"),
        ({"aggregators": {"mine": Unfinished}}, "mine, of the plugin test, must define aggregate"),
        ({"aggregators": [Unfinished]}, "fedaudio_aggregators, of the plugin test, must return a dict"),
    ],
)
def test_a_faulty_plugin_is_named_with_its_fault(register, hooks, message):
    register(**hooks)
    with pytest.raises(UserError, match=message):
        registry.available("aggregator")


def test_an_installed_plugin_that_cannot_be_imported_is_named(monkeypatch):
    monkeypatch.setattr(
        registry, "entry_points", lambda group: [EntryPoint("stale", "no_such_module", group)]
    )
    with pytest.raises(UserError, match=r"stale cannot be loaded \(ModuleNotFoundError"):
        registry.manager.__wrapped__()
