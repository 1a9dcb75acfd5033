"""Learning curves."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from fedaudio.results.outcome import Outcome
from fedaudio.results.plots.style import chart, explain, look, styled
from fedaudio.results.sections import Section
from fedaudio.results.statistics import Curve, band

AXES = {"rounds": "Round", "updates": "Client updates", "bytes": "Bytes sent, both ways"}
_MOST_POINTS = 500


@styled()
def learning_curves(section: Section, outcomes: Sequence[Outcome], against: str) -> Figure | None:
    """None if no row has anything to draw."""
    lines = {outcome: _curves(outcome) for outcome in outcomes}
    if not (bands := {each: own for each, (_, curves) in lines.items() if (own := band(curves, against))}):
        return None
    figure, axes = chart(section.name, AXES[against], f"Test {outcomes[0].setting.metric_name}, %")
    entries = []
    for index, outcome in enumerate(outcomes):
        label, own = lines[outcome][0], bands.get(outcome)
        if own is None or not len(own.x):
            missing = f"no {against}" if lines[outcome][1] else "no scores"
            entries.append((axes.plot([], [], linestyle="")[0], f"{outcome.label} ({missing})"))
            continue
        shown = np.linspace(0, len(own.x) - 1, min(len(own.x), _MOST_POINTS)).round().astype(int)
        x, mean, deviation = own.x[shown], 100 * own.mean[shown], 100 * own.deviation[shown]
        edges = np.clip([mean - deviation, mean + deviation], 0, 100)
        axes.fill_between(x, *edges, color=look(index)["color"], alpha=0.15, linewidth=0)
        entries.append((axes.plot(x, mean, **look(index), markevery=max(len(x) // 8, 1))[0], label))
    for target in section.targets:
        axes.axhline(100 * target, color="0.4", linewidth=0.7, linestyle=":")
        at: dict[str, Any] = {"xy": (1, 100 * target), "xycoords": axes.get_yaxis_transform()}
        axes.annotate(f" target {100 * target:g}", **at, va="center", color="0.3", fontsize=8)
    axes.set_xlim(left=0)
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    if against != "rounds":
        axes.xaxis.set_major_formatter(EngFormatter("B" if against == "bytes" else ""))
    explain(figure, entries)
    return figure


def _curves(outcome: Outcome) -> tuple[str, list[Curve]]:
    """Until one of a row's runs has finished, those under way stand in, and its label says so."""
    if finished := list(outcome.curves.values()):
        short = f" ({len(finished)} of {outcome.planned} runs)" if len(finished) < outcome.planned else ""
        return outcome.label + short, finished
    curves = [record.curve() for record in outcome.having("unfinished").values()]
    return f"{outcome.label} (unfinished)", [curve for curve in curves if len(curve.rounds)]
