from collections.abc import Sequence

from numpy.random import Generator

import fedaudio


class BySpeaker(fedaudio.Partitioner):
    """One client for each speaker."""

    def assign(self, clips: Sequence[fedaudio.Clip], rng: Generator) -> list[str]:
        speakers = [clip.speaker for clip in clips if clip.speaker]
        if len(speakers) < len(clips):
            example = next(clip for clip in clips if not clip.speaker)
            raise fedaudio.UserError(
                f"Clients cannot be speakers: {len(clips) - len(speakers):,} of {len(clips):,} training "
                f"clips have no speaker, such as {example.id}. Give every clip one, or deal the clips out "
                "with --set partitioner.name=iid --set partitioner.clients=N (or dirichlet, for label skew)."
            )
        return speakers
