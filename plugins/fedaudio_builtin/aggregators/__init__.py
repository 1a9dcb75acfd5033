import fedaudio
from fedaudio_builtin.aggregators.mean import Mean


@fedaudio.hookimpl
def fedaudio_aggregators() -> dict[str, type[fedaudio.Aggregator]]:
    return {"mean": Mean}
