"""Text in rows and columns, whatever it is to be printed on."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

PAPER = "Paper"
INTERVAL = "95% CI"
_LONGEST_LABEL = 24

Row = dict[str, str]
"""Text by column heading."""


@dataclass(frozen=True)
class Grid:
    caption: str
    columns: Mapping[str, Sequence[str]]
    measures: Sequence[str]
    """The headings of the figures in it, for the legend."""

    @classmethod
    def of(cls, caption: str, rows: Sequence[Row]) -> Self:
        """A column with no text in any row is left out."""
        headings = dict.fromkeys(heading for row in rows for heading in row)
        columns = {h: texts for h in headings if any(texts := [row.get(h, "") for row in rows])}
        return cls(caption, columns, list(columns))

    @property
    def lines(self) -> list[tuple[str, ...]]:
        return list(zip(*self.columns.values(), strict=True))

    def fitted(self, width: int) -> Iterator[Self]:
        """In as many parts as this many characters need. A figure stays with its interval and the paper's."""
        widths = {heading: max(map(len, [heading, *texts])) + 2 for heading, texts in self.columns.items()}
        first, *rest = self.columns
        groups: list[list[str]] = []
        for heading in rest:
            if not (groups and heading.startswith((PAPER, INTERVAL))):
                groups.append([])
            groups[-1].append(heading)
        parts: list[list[str]] = [[]]
        for group in groups:
            if parts[-1] and sum(widths[h] for h in parts[-1] + group) > width - min(
                widths[first], _LONGEST_LABEL
            ):
                parts.append([])
            parts[-1] += group
        for part in parts:
            yield replace(self, columns={heading: self.columns[heading] for heading in [first, *part]})
