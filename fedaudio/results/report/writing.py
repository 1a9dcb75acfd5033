"""Writes a report's folder."""

import base64
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2
import loky

from fedaudio.errors import UserError, suggest
from fedaudio.results.listing import as_csv, list_settings
from fedaudio.results.plots.curves import AXES
from fedaudio.results.report.gallery import Drawing, draw
from fedaudio.results.report.latex import as_latex
from fedaudio.results.report.markdown import as_markdown
from fedaudio.results.sections import Section, legend
from fedaudio.storage import replacing, write_text

_ROWS_WORTH_PROCESSES = 12


class Picture(NamedTuple):
    name: str
    caption: str
    base64: str


def write_report(title: str, sections: Sequence[Section], out: Path, against: str) -> Path:
    if against not in AXES:
        raise UserError(f"--against: curves cannot be drawn against {against}. {suggest(against, AXES)}")
    try:
        (out / "plots").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"Cannot write the report to {out}: {error.strerror}.") from error
    used, pictures = Counter[str](), {}
    for section, drawings in zip(sections, _drawn(sections, against), strict=True):
        corpus = section.outcomes[0].setting.corpus
        pictures[section] = [_save(corpus, drawing, out / "plots", used) for drawing in drawings]
    grids = {section: section.grids() for section in sections}
    write_text(out / "tables.md", as_markdown(title, grids))
    write_text(out / "tables.tex", as_latex(title, grids))
    write_text(out / "tables.csv", as_csv(list_settings(sections)))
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


def _drawn(sections: Sequence[Section], against: str) -> Iterator[list[Drawing]]:
    """A large report's corpora are drawn side by side, each while the next is read."""
    workers = min(len(sections), loky.cpu_count())
    if workers == 1 or sum(len(section.outcomes) for section in sections) < _ROWS_WORTH_PROCESSES:
        yield from (draw(section, against) for section in sections)
        return
    with loky.ProcessPoolExecutor(workers) as pool:
        futures = []
        for section in sections:
            section.grids()  # Reads the curves, which travel with it and serve the tables too.
            futures.append(pool.submit(draw, section, against))
        yield from (future.result() for future in futures)


def _save(corpus: str, drawing: Drawing, folder: Path, used: Counter[str]) -> Picture:
    stem = re.sub(r"[^a-z0-9-]+", "_", f"{corpus}-{drawing.name}".lower())[:100]
    used[stem] += 1
    name = stem if used[stem] == 1 else f"{stem}-{used[stem]}"
    for format, contents in drawing.files.items():
        with replacing(folder / f"{name}.{format}") as temporary:
            temporary.write_bytes(contents)
    return Picture(name, drawing.caption, base64.b64encode(drawing.files["png"]).decode())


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
