"""Tables in the terminal."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from rich import box
from rich.console import Console, ConsoleOptions, RenderableType
from rich.table import Table
from rich.text import Text

from fedaudio.results.grid import Grid
from fedaudio.results.grid import Row as Row
from fedaudio.results.sections import Section, legend

_PROSE = ("Setting", "Runs", "Against")
_WORD = len("diverged")


def render(title: str, sections: Sequence[Section], width: int) -> Iterator[RenderableType]:
    yield Text(f"\n{title}", "bold")
    shown = []
    for section in sections:
        yield Text(f"\n{section.heading}", "bold cyan")
        for grid in section.grids():
            shown.append(grid)
            # Where the columns are the measures, they say enough.
            plain = grid.measures == list(grid.columns) and not grid.caption.startswith("Against")
            for number, part in enumerate(grid.fitted(width)):
                yield Text() if plain or number else Text(f"\n{grid.caption}", "italic")
                yield _Fitted(part)
        if notes := "\n".join(section.problems() + section.notes()):
            yield Text(f"\n{notes}", "yellow")
    yield Text(f"\n{legend(shown)}", "dim")


def table(rows: Iterable[Row]) -> list[RenderableType]:
    """A table, or none if there are no rows. Users' text stays text, and no figure is cut short."""
    rows = list(rows)
    return [Text(), _Fitted(Grid.of("", rows))] if rows else []


@dataclass(frozen=True)
class _Fitted:
    grid: Grid

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Table]:
        columns = self.grid.columns
        # Words fold before figures do. But rich crops what may not fold, so if room is short, all may.
        widths = [_WORD if h in _PROSE else max(map(len, [h, *texts])) for h, texts in columns.items()]
        roomy = sum(widths) + 2 * len(widths) <= options.max_width
        result = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
        for position, heading in enumerate(columns):
            whole = roomy and heading not in _PROSE
            result.add_column(
                Text(heading), justify="right" if position else "left", overflow="fold", no_wrap=whole
            )
        for line in self.grid.lines:
            result.add_row(*map(Text, line))
        yield result
