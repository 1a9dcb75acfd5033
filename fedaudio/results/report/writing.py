"""Writes a report's folder."""

import base64
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2

from fedaudio.errors import UserError, suggest
from fedaudio.results.listing import as_csv, list_settings
from fedaudio.results.plots.curves import AXES
from fedaudio.results.plots.style import encode
from fedaudio.results.report.gallery import plots
from fedaudio.results.report.latex import as_latex
from fedaudio.results.report.markdown import as_markdown
from fedaudio.results.sections import Section, legend
from fedaudio.storage import replacing, write_text


class Picture(NamedTuple):
    name: str
    caption: str
    base64: str


def write_report(title: str, sections: Sequence[Section], out: Path, against: str) -> Path:
    if against not in AXES:
        raise UserError(f"--against: curves cannot be drawn against {against}. {suggest(against, AXES)}")
    grids = {section: section.grids() for section in sections}
    try:
        (out / "plots").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"Cannot write the report to {out}: {error.strerror}.") from error
    write_text(out / "tables.md", as_markdown(title, grids))
    write_text(out / "tables.tex", as_latex(title, grids))
    write_text(out / "tables.csv", as_csv(list_settings(sections)))
    used = Counter[str]()
    pictures = {section: list(_draw(section, against, out / "plots", used)) for section in sections}
    _drop_outdated(out / "plots", {picture.name for own in pictures.values() for picture in own})
    page = jinja2.Template(
        Path(__file__).with_name("page.html").read_text("utf-8"), autoescape=True, trim_blocks=True
    ).render(
        title=title,
        grids=grids,
        pictures=pictures,
        provenance={section: _provenance(section) for section in sections},
        legend=legend(grid for own in grids.values() for grid in own),
    )
    write_text(out / "index.html", page)
    return out / "index.html"


def _draw(section: Section, against: str, folder: Path, used: Counter[str]) -> Iterator[Picture]:
    for plot in plots(section, against):
        stem = re.sub(r"[^a-z0-9-]+", "_", f"{section.outcomes[0].setting.corpus}-{plot.name}".lower())[:100]
        used[stem] += 1
        name = stem if used[stem] == 1 else f"{stem}-{used[stem]}"
        files = {format: encode(plot.figure, format) for format in ("png", "pdf")}
        for format, contents in files.items():
            with replacing(folder / f"{name}.{format}") as temporary:
                temporary.write_bytes(contents)
        yield Picture(name, plot.caption, base64.b64encode(files["png"]).decode())


def _drop_outdated(folder: Path, current: set[str]) -> None:
    """The last report's plots that this one lacks. The folder may hold other files, which are not ours."""
    listing = folder / ".drawn"
    outdated = set(listing.read_text("utf-8").split()) - current if listing.exists() else set()
    for path in list(folder.iterdir()):
        if path.stem in outdated and path.suffix in (".png", ".pdf"):
            path.unlink(missing_ok=True)
    write_text(listing, "\n".join(sorted(current)))


def _provenance(section: Section) -> dict[str, list[str]]:
    runs = [facts for outcome in section.outcomes for facts in outcome.facts.values() if "engine" in facts]
    parts = [part for facts in runs for part in (*facts.get("earlier", ()), facts)]
    found = {
        "Corpus fingerprint": (facts["fingerprint"] for facts in runs),
        "Engine": (f"{part['engine']} on {part['device']} ({part['hardware']})" for part in parts),
        "Versions": (f"{name} {version}" for part in parts for name, version in part["versions"].items()),
        "Plugins": (plugin["class"] for facts in runs for plugin in facts["plugins"].values()),
    }
    return {heading: list(dict.fromkeys(texts)) for heading, texts in found.items()} if runs else {}
