"""The score against a level of noise, such as the SNR or the error ratio."""

from collections.abc import Iterator, Sequence

from matplotlib.figure import Figure

from fedaudio.results.labelling import grouped, spelt, telling_keys
from fedaudio.results.outcome import Outcome
from fedaudio.results.plots.style import COLOURS, chart, explain, look, styled
from fedaudio.results.sections import Section


def score_by_level(section: Section, key: str, title: str) -> Iterator[Figure]:
    """A line for each set of rows that differ in this key alone, if any has two scores to join or compare."""
    finished = [outcome for outcome in section.outcomes if outcome.curves]
    noisy = [outcome for outcome in finished if type(outcome.setting.values.get(key)) in (int, float)]
    lines = {}
    for line in grouped(noisy, lambda outcome: _without(outcome, key)):
        rest = _without(line[0], key.rpartition(".")[0])
        clean = next((outcome for outcome in finished if _without(outcome, "") == rest), None)
        lines[tuple(sorted(line, key=lambda outcome: outcome.setting.values[key]))] = clean
    if any(clean or len(line) > 1 for line, clean in lines.items()):
        keys = telling_keys([[line[0] for line in lines]], besides=key) or ["algorithm.name"]
        for start in range(0, len(lines), len(COLOURS)):
            yield _draw(section, key, title, list(lines.items())[start : start + len(COLOURS)], keys)


def _without(outcome: Outcome, prefix: str) -> str:
    """Its data and its settings, less this key or this table of keys."""
    kept = [item for item in outcome.setting.values.items() if not f"{item[0]}.".startswith(f"{prefix}.")]
    return repr([outcome.setting.fingerprint, *sorted(kept)])


@styled()
def _draw(
    section: Section,
    key: str,
    title: str,
    lines: Sequence[tuple[Sequence[Outcome], Outcome | None]],
    keys: Sequence[str],
) -> Figure:
    figure, axes = chart(section.name, title, f"Final test {section.outcomes[0].setting.metric_name}, %")
    entries = []
    for index, (line, clean) in enumerate(lines):
        scores = [score for outcome in line if (score := outcome.spread("final"))]
        drawn = axes.errorbar(
            [outcome.setting.values[key] for outcome in line],
            [100 * score.mean for score in scores],
            [100 * (score.deviation or 0) for score in scores],
            capsize=3,
            elinewidth=0.8,
            **look(index),
        )
        label = ", ".join(spelt(line[0], keys, lambda text: section.names.get(text, text))) or line[0].label
        entries.append((drawn.lines[0], label))
        if clean and (score := clean.spread("final")):
            axes.axhline(100 * score.mean, color=COLOURS[index], linewidth=0.8, alpha=0.7)
            mark = {**look(index), "linestyle": "", "markerfacecolor": "white", "clip_on": False, "zorder": 3}
            axes.plot([1], [100 * score.mean], transform=axes.get_yaxis_transform(), **mark)
    if any(clean for _, clean in lines):
        mark = {"color": "0.3", "linewidth": 0.8, "marker": "o", "markerfacecolor": "white"}
        entries.append((axes.plot([], [], **mark)[0], "the same without this noise"))
    if len(levels := {outcome.setting.values[key] for line, _ in lines for outcome in line}) <= 8:
        axes.set_xticks(sorted(levels), [f"{level:g}" for level in sorted(levels)])
    explain(figure, entries)
    return figure
