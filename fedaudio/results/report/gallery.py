"""Which plots a corpus's rows get."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from fedaudio.results.labelling import grouped
from fedaudio.results.outcome import Outcome
from fedaudio.results.plots.curves import learning_curves
from fedaudio.results.plots.levels import score_by_level
from fedaudio.results.plots.matrices import confusions, panels_across
from fedaudio.results.plots.speakers import speaker_spread
from fedaudio.results.plots.style import COLOURS, encode
from fedaudio.results.sections import Section


class Plot(NamedTuple):
    name: str
    caption: str
    figure: Figure


class Drawing(NamedTuple):
    name: str
    caption: str
    files: dict[str, bytes]
    """By format."""


def draw(section: Section, against: str) -> list[Drawing]:
    return [
        Drawing(name, caption, {format: encode(figure, format) for format in ("png", "pdf")})
        for name, caption, figure in plots(section, against)
    ]


def plots(section: Section, against: str) -> Iterator[Plot]:
    caption = "Test score: the mean over the finished runs, and one standard deviation to each side."
    for outcomes in _curve_groups(section):
        if figure := learning_curves(section, outcomes, against):
            yield Plot("curves", caption, figure)

    finished = [outcome for outcome in section.outcomes if outcome.curves]
    for key, title in {k: v for outcome in finished for k, v in outcome.setting.levels.items()}.items():
        caption = f"Final score against {key}: the mean and the standard deviation."
        for figure in score_by_level(section, key, section.names.get(key, title)):
            yield Plot(key, caption, figure)

    counted = [outcome for outcome in finished if outcome.counts]
    for alike in grouped(counted, lambda outcome: outcome.setting.fingerprint):
        classes = next(iter(alike[0].facts.values()))["classes"]
        caption = "How the test clips were classed after the last round, summed over the finished runs."
        for some in _parts(alike, 4 * panels_across(len(classes))):
            sums = {each.label: np.sum([own["confusion"] for own in each.counts], axis=0) for each in some}
            yield Plot("confusion", caption, confusions(sums, classes, section.name))

    caption = (
        "Each test speaker's accuracy after the last round, averaged over the seeds. "
        "A box holds the middle half of the speakers, and its whiskers reach the 5th and 95th percentiles."
    )
    for some in _parts([outcome for outcome in counted if outcome.counts[0]["speakers"]], 30):
        yield Plot("speakers", caption, speaker_spread(section.name, some))


def _curve_groups(section: Section) -> Iterator[Sequence[Outcome]]:
    """No more lines in a plot than there are colours, and each row with its baseline."""
    if len(section.outcomes) <= len(COLOURS):
        yield section.outcomes
    elif section.outcomes[0].place:
        for column in grouped(section.outcomes, lambda outcome: outcome.place and outcome.place[1]):
            yield from _parts(column, len(COLOURS))
    else:
        baselines = set(map(section.baseline, section.outcomes))
        for group in grouped([each for each in section.outcomes if each not in baselines], section.baseline):
            first = [baseline] if (baseline := section.baseline(group[0])) else []
            yield from ([*first, *some] for some in _parts(group, len(COLOURS) - len(first)))


def _parts[Item](items: Sequence[Item], most: int) -> Iterator[Sequence[Item]]:
    return (items[start : start + most] for start in range(0, len(items), most))
