import queue
import threading

import fedaudio
from fedaudio.experiment.table import load_table
from fedaudio.results.tracking import Tracking


def test_runs_side_by_side_are_fed_live_and_a_stuck_or_broken_tracker_holds_up_nothing(results, capsys):
    got, release, ended = queue.SimpleQueue(), threading.Event(), []

    class Live(fedaudio.Tracker):
        def track(self, run, rounds):
            for line in rounds:
                got.put((run, line["round"]))

        def end(self, results):
            ended.append(len(results.records))

    class Stuck(fedaudio.Tracker):
        def track(self, run, rounds):
            release.wait()
            raise OSError("no network")

    made = results(load_table({}), [[0.5], [0.5]])
    first, second = made.records
    trackers = {"live": Live(), "stuck": Stuck()}
    tracking = Tracking(made.out, [trackers, {"live": Live()}])
    with tracking.feed(trackers, first) as send_first, tracking.feed(trackers, second) as send_second:
        send_second([{"round": 1}])
        assert got.get(timeout=30) == (second, 1)
        send_first([])
        send_first([{"round": 1}])
        assert got.get(timeout=30) == (first, 1)
    release.set()
    tracking.close()
    assert ended == [2] and capsys.readouterr().err.count("The tracker stuck failed") == 2
