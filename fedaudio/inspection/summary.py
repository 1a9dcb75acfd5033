"""A split in words and figures."""

import numpy as np

from fedaudio.data.split import Split
from fedaudio.results.tables import Row


def side_rows(split: Split) -> list[Row]:
    rows = []
    for side in [side for side in ("train", "validation", "test") if side in split.sides]:
        clips, exposure = split.clips(side), split.exposures[side]
        speakers = {clip.speaker for clip in clips} - {None}
        wrong = split.labels[side] != split.true_labels(side)
        rows.append(
            {
                "Side": side,
                "Clips": f"{len(clips):,}",
                "Speakers": f"{len(speakers):,}" if speakers else "",
                "Classes": str(len({clip.label for clip in clips})),
                "Audio": ", ".join(exposure.having("corrupt_audio")) or "clean",
                "Wrong labels": f"{wrong.mean():.1%}",
            }
        )
    return rows


def client_rows(split: Split) -> list[Row]:
    """A row for each client, with its level of each noise."""
    counts, facts = split.class_counts(), split.facts()
    has_errors, noise = bool(facts["label_error_rate"]), split.exposures["train"].noise
    columns = {f"{name}.{noise[name].level_option() or 'on'}": own for name, own in facts["noise"].items()}
    return [
        {
            "Client": str(client),
            "Name": name,
            "Clips": str(counts[client].sum()),
            "Classes": str(np.count_nonzero(counts[client])),
            **{heading: _level(own["level_by_client"][client]) for heading, own in columns.items()},
            **({"Wrong labels": f"{facts['label_error_rate_by_client'][client]:.1%}"} if has_errors else {}),
        }
        for client, name in enumerate(split.clients.names)
    ]


def sentences(split: Split) -> list[str]:
    sizes, exposure = np.bincount(split.owners), split.exposures["train"]
    cohort = split.experiment.federation.cohort_size(split.population)
    lines = [
        f"Classes, in order: {', '.join(split.corpus.classes)}.",
        f"Clients: {len(sizes):,}, of which {cohort:,} a round. "
        f"Clips each: {sizes.min():,} to {sizes.max():,}, median {np.median(sizes):,g}.",
    ]
    for name, facts in exposure.facts(len(split.corpus.classes)).items():
        parts = [f"{name} reaches {facts['clients']:,} of them"]
        levels = exposure.levels[name][np.isfinite(exposure.levels[name])]
        if len(levels) and (option := exposure.noise[name].level_option()):
            parts.append(f"{option} " + " to ".join(dict.fromkeys(map(_level, (levels.min(), levels.max())))))
        described = facts.keys() - {"clients", "level_by_client", "test"}
        parts += [
            f"{key} {facts[key]:.4g}" for key in sorted(described) if isinstance(facts[key], int | float)
        ]
        lines.append(f"{'; '.join(parts)}.")
    return lines


def _level(level: float | None) -> str:
    return "" if level is None else f"{level:.4g}"
