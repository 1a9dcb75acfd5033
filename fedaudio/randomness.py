"""Random draws keyed by what they are for, so that none depends on the order of work."""

import hashlib

import numpy as np


def keyed_seed(*key: int | str) -> int:
    """A 63-bit seed that is a function of the key alone, in any process."""
    text = "\0".join(map(str, key)).encode(errors="surrogateescape")
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest()) >> 1


def keyed_rng(*key: int | str) -> np.random.Generator:
    return np.random.default_rng(keyed_seed(*key))
