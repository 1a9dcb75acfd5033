"""What algorithms keep from round to round, in a form that a checkpoint can hold."""

from collections import OrderedDict
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any

import torch
from torch import Tensor

from fedaudio.errors import UserError


class ClientState(MutableMapping[int, Any]):
    """A value for each client that has been given one. Tensors come out on the model's device.

    Whatever is read may be changed in place, so reading counts as a change.
    """

    def __init__(self, device: str) -> None:
        self._device = device
        self._values: dict[int, Any] = {}
        self._in_use: set[int] = set()
        self._unsaved: set[int] = set()

    def __getitem__(self, client: int) -> Any:
        if client not in self._in_use:
            self[client] = map_tensors(self._values[client], lambda tensor: tensor.to(self._device), "")
        return self._values[client]

    def __setitem__(self, client: int, value: Any) -> None:
        self._values[int(client)] = value
        self._in_use.add(int(client))

    def __delitem__(self, client: int) -> None:
        del self._values[client]
        self._in_use.discard(client)
        self._unsaved.discard(client)

    def __contains__(self, client: object) -> bool:
        return client in self._values

    def __iter__(self) -> Iterator[int]:
        return iter(sorted(self._values))

    def __len__(self) -> int:
        return len(self._values)

    def put_away(self) -> None:
        """After a round. Values stay on a GPU while it is less than half full."""
        home = "cpu" if self._in_use and _crowded(self._device) else self._device
        for client in self._in_use:
            name = f"federation.client_state[{client}]"
            self._values[client] = map_tensors(self._values[client], lambda t: compact(t.to(home)), name)
        self._unsaved |= self._in_use
        self._in_use = set()

    def take_changes(self) -> dict[int, Any]:
        """The values that may have changed since the last call."""
        self.put_away()
        changed, self._unsaved = self._unsaved, set()
        return {client: self._values[client] for client in changed}

    def restore(self, values: dict[int, Any]) -> None:
        self._values, self._in_use, self._unsaved = values, set(), set()


def _crowded(device: str) -> bool:
    if torch.device(device).type != "cuda":
        return False
    return torch.cuda.memory_allocated() > torch.cuda.get_device_properties().total_memory / 2


def compact(tensor: Tensor) -> Tensor:
    """A row of a cohort's updates would otherwise keep, and save, all of them."""
    return tensor.clone() if tensor.untyped_storage().nbytes() > tensor.nbytes else tensor


def map_tensors(value: Any, change: Callable[[Tensor], Any], name: str) -> Any:
    """A copy with each tensor changed. Refuses what could not be loaded again without running code."""
    if isinstance(value, Tensor):
        return change(value)
    if type(value) in (dict, OrderedDict):
        return type(value)(
            (map_tensors(key, change, f"A key of {name}"), map_tensors(item, change, f"{name}[{key!r}]"))
            for key, item in value.items()
        )
    if type(value) in (list, tuple):
        return type(value)(map_tensors(item, change, f"{name}[{i}]") for i, item in enumerate(value))
    if type(value) in (bool, int, float, str, type(None)):
        return value
    kind = f"{type(value).__module__}.{type(value).__name__}"
    raise UserError(f"{name} is a {kind}, which a checkpoint cannot hold. Use a tensor or a Python number.")
