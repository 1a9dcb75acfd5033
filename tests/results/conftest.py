import itertools
import re
import time

import pytest
from rich.console import Console

from fedaudio import Clip, Corpus, Fold, RunRecord, read_results
from fedaudio.experiment.comparison import decisive
from fedaudio.results.setting import enrol
from fedaudio.storage import digest
from fedaudio.sweep.rows import describe


@pytest.fixture
def record(tmp_path):
    """record(cell, scores) writes a run by hand, with a score for each second round.

    A score may be a dict of further keys for its line.
    """
    numbers = itertools.count()

    def write(cell, scores, fold=1, seed=0, run=None, **facts):
        run = run or RunRecord(tmp_path / "runs" / f"run{next(numbers):03}")
        run.folder.mkdir(parents=True, exist_ok=True)
        config = cell.experiment.settings() | {"folds": [fold], "seeds": [seed]}
        run.begin(config, {"status": "finished", "metric": "f1", "synthetic": False, "partial": None} | facts)
        run.replace_rounds([])
        for n, score in enumerate(scores, 1):
            scored = score if isinstance(score, dict) else {"test/f1": score}
            run.append({"round": 2 * n - 1, "train/loss": 1.0})
            run.append({"round": 2 * n, "train/loss": 1.0, "test/accuracy": 0.99, **scored})
        return run

    return write


@pytest.fixture
def results(record, tmp_path):
    """results(table, *curves) writes a sweep by hand, and reads its folder back.

    For each cell, its curves by fold. One that ends in None diverged, one that ends in ... is under way,
    and an empty one has not begun.
    """

    def build(table, *curves, folder="out", code="", first_fold=1, folds=1, facts=None, **corpus):
        sides = {number: Fold([0], [1]) for number in range(1, folds + 1)}
        whole, now = Corpus([Clip("a", 0), Clip("b", 0)], ["x", "y"], sides, "f1", **corpus), time.time()

        def identity(cell):
            return digest(decisive(cell.experiment.settings()), code)

        for cell, own in zip(table.cells, curves, strict=True):
            repeats = [(fold, 0) for fold in range(first_fold, first_fold + len(own))]
            setting = describe(
                table, cell, whole, id=identity(cell), baseline=cell.baseline and identity(cell.baseline),
                planned_at=now, repeats=repeats, fingerprint="data",
            )  # fmt: skip
            for (fold, seed), curve in zip(repeats, own, strict=True):
                run = RunRecord(tmp_path / folder / "runs" / f"{setting.id[:8]}-{fold}")
                enrol(run, (fold, seed), [setting])
                if not curve:
                    continue
                known = {"run": run, "classes": list(whole.classes), **(facts or {})}
                if curve[-1] is None:
                    record(cell, curve[:-1], fold, status="diverged", message="NaN in round 3", **known)
                elif curve[-1] is ...:
                    record(cell, curve[:-1], fold, status="unfinished", **known)
                else:
                    record(cell, curve, fold, **known)
                    run.update("counts.json", confusion=[[3, 1], [0, 4]], speakers={f"s{fold}": [7, 8]})
        return read_results(tmp_path / folder)

    return build


@pytest.fixture
def printed():
    def text(results, width=140):
        console = Console(width=width, color_system=None)
        with console.capture() as capture:
            console.print(results)
        return capture.get()

    return text


@pytest.fixture
def rows(printed):
    """rows(results, label) gives the figures after this label, in each table that has it."""

    def figures(results, label):
        lines = [re.split(r"\s{2,}", line.strip()) for line in printed(results).splitlines()]
        return [line[1:] for line in lines if line[0] == label]

    return figures
