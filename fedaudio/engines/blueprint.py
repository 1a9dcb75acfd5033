"""Whether two modules are the same but for their weights, and so can share an engine."""

import hashlib
import io
from typing import Any

import cloudpickle
from torch import Tensor, nn


def blueprint(module: nn.Module) -> str:
    """A digest of all else that the module holds. Raises whatever stops it from being pickled."""
    pickler = _Pickler(file := io.BytesIO())
    pickler.weights = {id(tensor): i for i, tensor in enumerate([*module.parameters(), *module.buffers()])}
    pickler.dump(module)
    return hashlib.sha256(file.getvalue()).hexdigest()


class _Pickler(cloudpickle.Pickler):
    weights: dict[int, int]

    def persistent_id(self, part: Any) -> str | None:
        if isinstance(part, Tensor):
            contents = self.weights[id(part)] if id(part) in self.weights else part.tolist()
            return repr((contents, part.shape, part.dtype, part.requires_grad))
        return None
