import fedaudio
from fedaudio_builtin.partitioners.dirichlet import Dirichlet
from fedaudio_builtin.partitioners.iid import Iid
from fedaudio_builtin.partitioners.speaker import BySpeaker


@fedaudio.hookimpl
def fedaudio_partitioners() -> dict[str, type[fedaudio.Partitioner]]:
    return {"speaker": BySpeaker, "dirichlet": Dirichlet, "iid": Iid}
