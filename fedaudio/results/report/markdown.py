import re
from collections.abc import Iterable, Mapping, Sequence

from fedaudio.results.grid import Grid
from fedaudio.results.sections import Section, legend

_SPECIAL = re.compile(r"[\\|<*_`~&$#]|(?<=\])\(|^[-+>=]")


def as_markdown(title: str, grids: Mapping[Section, Sequence[Grid]]) -> str:
    parts = [f"# {escaped(title)}"]
    for section, own in grids.items():
        parts.append(f"## {escaped(section.heading)}")
        for grid in own:
            rule = "|---|" + "--:|" * (len(grid.columns) - 1)
            parts += [
                f"### {escaped(grid.caption)}",
                "\n".join([_line(grid.columns), rule, *map(_line, grid.lines)]),
            ]
        parts += map(escaped, section.problems() + section.notes())
    parts.append(escaped(legend(grid for own in grids.values() for grid in own)))
    return "\n\n".join(parts) + "\n"


def escaped(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", " ".join(text.split()))


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(escaped, cells))} |"
