import pytest
from my_plugin import MyPlugin

from fedaudio.testing import checks

pytest_plugins = ["fedaudio.testing"]


@pytest.mark.parametrize("check", checks(MyPlugin))
def test_the_checks_for_an_algorithm(check):
    check(MyPlugin())


def test_power_zero_is_fedavg(tiny_federation):
    mine, fedavg = tiny_federation(MyPlugin(power=0)), tiny_federation()
    assert mine.run()[-1]["test/loss"] == pytest.approx(fedavg.run()[-1]["test/loss"])


def test_it_learns(tiny_federation):
    lines = tiny_federation(MyPlugin(), settings={"federation.rounds": 30}).run()
    assert lines[-1]["test/accuracy"] > 0.9
