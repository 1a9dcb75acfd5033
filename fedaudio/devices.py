"""Getting numbers onto a device without waiting for it."""

import numpy as np
import torch
from torch import Tensor


def upload(array: np.ndarray, device: str | torch.device) -> Tensor:
    """A plain copy to a GPU would first wait for all of the work that is queued there."""
    tensor = torch.from_numpy(array)
    if torch.device(device).type == "cuda":
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=True)
