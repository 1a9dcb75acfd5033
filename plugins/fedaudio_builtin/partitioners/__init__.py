import fedaudio
from fedaudio_builtin.partitioners.classes import FixedClasses
from fedaudio_builtin.partitioners.column import ByColumn
from fedaudio_builtin.partitioners.dirichlet import Dirichlet
from fedaudio_builtin.partitioners.iid import Iid
from fedaudio_builtin.partitioners.sizes import SkewedSizes
from fedaudio_builtin.partitioners.speaker import BySpeaker


@fedaudio.hookimpl
def fedaudio_partitioners() -> dict[str, type[fedaudio.Partitioner]]:
    return {
        "speaker": BySpeaker,
        "column": ByColumn,
        "dirichlet": Dirichlet,
        "classes": FixedClasses,
        "sizes": SkewedSizes,
        "iid": Iid,
    }
