"""Twins: the core's layers rewritten for one CPU core, with the same parameters and the same results."""

import copy
from typing import TypeVar

from torch import nn

from fedaudio.engines.twins.conv import ConvBlockTwin
from fedaudio.engines.twins.dropout import DropoutTwin
from fedaudio.engines.twins.gru import BiGRUTwin
from fedaudio.engines.twins.mean import MaskedMeanTwin

_TWINS = {twin.__base__: twin for twin in (ConvBlockTwin, DropoutTwin, BiGRUTwin, MaskedMeanTwin)}

AnyModule = TypeVar("AnyModule", bound=nn.Module)


def with_twins(module: AnyModule) -> AnyModule:
    """A copy of the module in which every layer that has a twin is that twin. Subclasses are left alone."""
    module = copy.deepcopy(module)
    for layer in module.modules():
        layer.__class__ = _TWINS.get(type(layer), type(layer))
    return module
