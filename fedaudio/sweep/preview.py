"""`--dry-run`: the runs, and what they need. It reads no audio and fetches nothing."""

import itertools

from rich.console import Group, RenderableType
from rich.text import Text

from fedaudio.results.tables import Row, table
from fedaudio.sweep.plan import PlannedCell, wanted


def preview(title: str, planned: list[PlannedCell]) -> RenderableType:
    parts: list[RenderableType] = [Text(title, "bold")]
    for name, group in itertools.groupby(planned, lambda each: each.cell.corpus):
        section = list(group)
        parts.append(Text(f"\n{name}", "bold cyan"))
        parts += [Text(line) for line in dict.fromkeys(_corpus(each) for each in section if each.corpus)]
        parts += table(map(_row, section))
        needs = dict.fromkeys(str(problem) for each in section for problem in each.problems)
        parts += [Text(f"Not ready: {need}", "yellow") for need in needs]
    ready = [each for each in planned if not each.problems]
    runs = sum(len(each.splits) for each in ready)
    total = f"{len(ready)} of {len(planned)} settings, {runs} {'run' if runs == 1 else 'runs'}"
    parts.append(Text(f"\nReady to run: {total}."))
    if downloads := wanted(planned):
        parts.append(Text("At a terminal, a run would offer to fetch:"))
        parts += [Text(f"  {download}") for download in downloads]
    return Group(*parts)


def _corpus(planned: PlannedCell) -> str:
    assert planned.corpus
    where = "SYNTHETIC audio" if planned.cell.experiment.dataset.synthetic else f"In {planned.root}"
    partial = f"; partial: {planned.corpus.partial}" if planned.corpus.partial else ""
    counts = f"{len(planned.corpus.clips):,} clips, {len(planned.corpus.classes)} classes"
    return " ".join([f"{where}: {counts}{partial}.", *planned.corpus.notes])


def _row(planned: PlannedCell) -> Row:
    experiment = planned.cell.experiment
    folds = experiment.general.folds or (planned.corpus.folds if planned.corpus else ["all"])
    populations = sorted({split.population for split in planned.splits})
    return {
        "Setting": planned.cell.label,
        "Folds": " ".join(map(str, folds)),
        "Seeds": " ".join(map(str, experiment.general.seeds)),
        "Rounds": str(experiment.federation.rounds),
        "Clients": "-".join(map(str, dict.fromkeys(populations[:1] + populations[-1:]))),
        "Features": experiment.names["features"],
        "Ready": "if fetched" if wanted([planned]) else "no" if planned.problems else "yes",
    }
