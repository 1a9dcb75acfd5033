"""Tables that pdflatex compiles with booktabs alone."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

from fedaudio.results.grid import Grid
from fedaudio.results.sections import Section, legend

_WIDTH = 96
_LENGTH = 40
_SYMBOLS = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    # After \\, a bracket or a star would be read as its argument.
    **{character: f"{{{character}}}" for character in "[]*`"},
    **{character: f"${character}$" for character in "<>|"},
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    '"': r"\texttt{\char34}",
    "×": r"$\times$", "†": r"$\dagger$", "±": r"$\pm$", "≤": r"$\le$", "≥": r"$\ge$", "→": r"$\to$",
    "ε": r"$\varepsilon$", "µ": r"$\mu$", "°": r"$^\circ$", "…": r"\ldots{}", "ß": r"\ss{}", "ø": r"\o{}",
    "Ø": r"\O{}", "æ": r"\ae{}", "ł": r"\l{}", "Ł": r"\L{}", "\N{EN DASH}": "--", "\N{EM DASH}": "---",
    "\N{MINUS SIGN}": "$-$", "\N{RIGHT SINGLE QUOTATION MARK}": "'", "λ": r"$\lambda$", "Λ": r"$\Lambda$",
    **{c: f"$\\{unicodedata.name(c).split()[-1].lower()}$" for c in "αβγδζηθικμνξπρστυφχψω"},
    **{c: f"$\\{unicodedata.name(c).split()[-1].title()}$" for c in "ΓΔΘΞΠΣΦΨΩ"},
}  # fmt: skip
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)


def as_latex(title: str, grids: Mapping[Section, Sequence[Grid]]) -> str:
    tables = [r"% Needs \usepackage{booktabs}."]
    for section, own in grids.items():
        for part in (part for grid in own for part in grid.fitted(_WIDTH)):
            caption = f"{title}. {section.heading}. {part.caption}. {legend([part])}"
            for start in range(0, len(part.lines), _LENGTH):
                tables.append(_table(caption, part, part.lines[start : start + _LENGTH], section.notes()))
    return "\n\n".join(tables) + "\n"


def escaped(text: str) -> str:
    spaced = unicodedata.normalize("NFC", " ".join(text.split()))
    return "".join(_character(c) + "{}" * (c == "-" == spaced[i + 1 : i + 2]) for i, c in enumerate(spaced))


def _character(character: str) -> str:
    if character in _SYMBOLS:
        return _SYMBOLS[character]
    if character.isascii() and character.isprintable():
        return character
    letter, accent = (parts := unicodedata.normalize("NFD", character))[0], parts[1:]
    if letter.isascii() and letter.isalpha() and accent in _ACCENTS:
        return f"\\{_ACCENTS[accent]}{{{letter}}}"
    return f"{{[}}U+{ord(character):04X}{{]}}"


def _table(caption: str, grid: Grid, lines: Iterable[Sequence[str]], notes: Sequence[str]) -> str:
    return "\n".join(
        [
            r"\begin{table*}",
            rf"\caption{{{escaped(caption)}}}",
            r"\centering\footnotesize\medskip",
            rf"\begin{{tabular}}{{l{'r' * (len(grid.columns) - 1)}}}",
            r"\toprule",
            " & ".join(map(escaped, grid.columns)) + r" \\",
            r"\midrule",
            *(" & ".join([escaped(label), *map(_figure, figures)]) + r" \\" for label, *figures in lines),
            r"\bottomrule",
            r"\end{tabular}",
            *(rf"\par\smallskip {escaped(note)}" for note in notes),
            r"\end{table*}",
        ]
    )


def _figure(text: str) -> str:
    return escaped(re.sub(r"(?<![\w-])-(?=\d)", "\N{MINUS SIGN}", text))
