import pytest

import fedaudio
from tests.support import ending


@pytest.mark.parametrize("algorithm", ["fedopt", "scaffold", "centralized"])
@pytest.mark.parametrize("first", [3, 4])
def test_more_rounds_continue_a_run_and_leave_it_as_it_was(run, rounds_run, algorithm, first):
    settings = {"algorithm.name": algorithm, "client.momentum": 0.5, "federation.eval_every": 2}
    short = run(settings | {"federation.rounds": first})
    before = ending(short.out)
    longer = run(settings | {"federation.rounds": 7})
    assert rounds_run == [1, 2, 3, 4, 5, 6, 7]
    assert longer.records[0].facts()["continues"] == short.records[0].id
    assert ending(short.out) == before | ending(run(settings | {"federation.rounds": 7}, "whole").out)


class Hurried(fedaudio.Aggregator):
    def aggregate(self, updates, weights, rng):
        return weights @ updates / self.context.rounds


@pytest.mark.parametrize(
    "settings", [{"client.lr_schedule": "cosine"}, {"algorithm.name": "fedcorr"}, {"aggregator.name": "mine"}]
)
def test_what_depends_on_the_total_starts_again(run, rounds_run, register, settings):
    register(aggregators={"mine": Hurried})
    for rounds in 2, 3:
        assert run(settings | {"federation.rounds": rounds}).ok
    assert rounds_run == [1, 2, 1, 2, 3]


def test_the_longest_whole_run_with_the_same_settings_is_continued(run, rounds_run):
    for rounds in 2, 9, 4:
        (last,) = run({"federation.rounds": rounds}).records
    run({"federation.rounds": 5, "client.lr": 0.2})
    (last.folder / "checkpoint.pt").write_text("damaged")
    rounds_run.clear()
    assert run({"federation.rounds": 6}).ok
    assert rounds_run == [3, 4, 5, 6]
