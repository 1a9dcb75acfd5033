"""Random draws keyed by what they are for, so that none depends on the order of work."""

import hashlib
from typing import Any

import numpy as np
import torch


def keyed_seed(*key: int | str) -> int:
    """A 63-bit seed that is a function of the key alone, in any process."""
    text = "\0".join(map(str, key)).encode(errors="surrogateescape")
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest()) >> 1


def keyed_rng(*key: int | str) -> np.random.Generator:
    return np.random.default_rng(keyed_seed(*key))


def seed_torch(seed: int) -> None:
    """For plugins that draw from torch's global generators. torch.manual_seed is far slower."""
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(seed)


def mix(key: "Any", row: "Any", position: "Any") -> "Any":  # Quoted, since Triton evaluates annotations.
    """32 well-mixed bits. In plain int64 operations, which numpy, torch, numba and Triton all run."""
    bits = (key + row * 0x632B_E5AB + position * 0x4F1B_BCDD) & 0xFFFF_FFFF
    bits = ((bits ^ (bits >> 16)) * 0x21F0_AAAD) & 0xFFFF_FFFF
    bits = ((bits ^ (bits >> 15)) * 0x735A_2D97) & 0xFFFF_FFFF
    return bits ^ (bits >> 15)
