"""Runs one contender on one workload, in a process of its own."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

from fedaudio.storage import file_digest
from fedaudio.workers import KEEP_FREED_MEMORY

from .workloads import Timing

OURS = "FedAudio"
# The contender's module, and the package that it needs.
CONTENDERS = {
    OURS: ("on_fedaudio", "fedaudio"),
    "pfl": ("on_pfl", "pfl"),
    "Flower": ("on_flower", "flwr"),
    "plain loop": ("plain_loop", "torch"),
}
_ENVIRONMENT = {
    **KEEP_FREED_MEMORY,  # It helps the peers too, so they get it.
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Keeps Ray on loopback, on Linux too.
    "PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[2]), *sys.path[1:]]),
}


def is_installed(name: str) -> bool:
    return importlib.util.find_spec(CONTENDERS[name][1]) is not None


def race(name: str, folder: Path, cores: int, device: str = "cpu") -> Timing:
    torchrun = ["-m", "torch.distributed.run", f"--nproc-per-node={cores}", "--master-addr=127.0.0.1"]
    module = f"{__package__}.contenders.{CONTENDERS[name][0]}"
    command = [
        sys.executable,
        *(torchrun if name == "pfl" and cores > 1 else []),
        "-m",
        module,
        str(folder),
        str(cores),
        device,
    ]
    file_digest(folder / "frames.f32")  # So that no contender waits for the disk.
    result = folder / "timing.json"
    result.unlink(missing_ok=True)
    environment = os.environ | _ENVIRONMENT | {"PFL_PYTORCH_DEVICE": device}
    if device == "cpu":
        environment["CUDA_VISIBLE_DEVICES"] = ""
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    if process.returncode or not result.exists():
        raise RuntimeError(f"{name} failed:\n{process.stdout[-3000:]}\n{process.stderr[-3000:]}")
    return Timing(**json.loads(result.read_text()))
