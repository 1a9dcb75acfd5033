from collections.abc import Sequence

from numpy.random import Generator
from pydantic import Field

import fedaudio


class ByColumn(fedaudio.Partitioner):
    """One client for each value of a metadata column, such as a site or a device."""

    column: str = Field(min_length=1)
    """A manifest's column, a named group of a folder's pattern, or "source"."""

    def assign(self, clips: Sequence[fedaudio.Clip], rng: Generator) -> list[str]:
        name = self.column.casefold()
        values = [clip.metadata().get(name, "") for clip in clips]
        if not any(values):
            known = ", ".join(sorted({column for clip in clips for column in clip.metadata()})) or "none"
            raise fedaudio.UserError(f"The clips have no column {self.column}. Their columns: {known}.")
        if missing := values.count(""):
            raise fedaudio.UserError(
                f"{missing:,} of {len(clips):,} training clips have no {self.column}, such as "
                f"{clips[values.index('')].id}. Give every clip one."
            )
        return values
