"""How evenly a model serves its test speakers."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from fedaudio.results.outcome import Outcome
from fedaudio.results.plots.style import COLOURS, chart, styled, wrapped


@styled()
def speaker_spread(title: str, outcomes: Sequence[Outcome]) -> Figure:
    figure, axes = chart(title, "A test speaker's accuracy, %", "", height=1.1 + 0.4 * len(outcomes))
    scores = [100 * accuracies(outcome) for outcome in outcomes]
    rows = np.arange(len(outcomes))
    axes.boxplot(
        scores, positions=rows, orientation="horizontal", whis=(5, 95), widths=0.6, showfliers=False,
        showcaps=False, medianprops={"color": COLOURS[2], "linewidth": 2},
    )  # fmt: skip
    heights = np.repeat(rows, list(map(len, scores)))
    jitter = np.random.default_rng(0).uniform(-0.22, 0.22, len(heights))
    axes.plot(
        np.concatenate(scores),
        heights + jitter,
        ".",
        color=COLOURS[1],
        alpha=0.6,
        markersize=8 if max(map(len, scores)) < 100 else 4,
        markeredgewidth=0,
        zorder=1,
    )
    axes.set_yticks(rows, [wrapped(outcome.label, 32, 2) for outcome in outcomes])
    axes.set(xlim=(-2, 102), ylim=(len(outcomes) - 0.5, -0.5))
    axes.grid(False, axis="y")
    return figure


def accuracies(outcome: Outcome) -> np.ndarray:
    """One for each speaker, over the runs that tested on them."""
    runs = defaultdict(list)
    for counts in outcome.counts:
        for speaker, (right, clips) in counts["speakers"].items():
            runs[speaker].append(right / clips)
    return np.array([sum(own) / len(own) for own in runs.values()])
