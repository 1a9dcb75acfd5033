"""Compiles every kernel for some GPUs, with none present. Prints the shared memory that each needs."""

import json
import sys
import types

import torch
import triton
from triton.backends.compiler import GPUTarget

from fedaudio.engines.cohort.kernels.gather import gather
from fedaudio.engines.cohort.twins import batchable
from fedaudio_builtin.models.conv_gru import ConvGru

needs, run = {}, triton.JITFunction.run


def only_compile(self, *arguments, **options):
    compiled = run(self, *arguments, **options | {"warmup": True})
    name = f"{self.fn.__module__}.{self.fn.__name__}"
    needs[name] = max(needs.get(name, 0), compiled.metadata.shared)


triton.JITFunction.run = only_compile
triton.runtime.driver.set_active(
    types.SimpleNamespace(
        get_current_device=lambda: 0,
        get_current_stream=lambda device: 0,
        get_current_target=lambda: GPUTarget("cuda", int(sys.argv[1]), 32),
    )
)
for hidden, torch.backends.cuda.matmul.allow_tf32 in (128, True), (128, False), (21, True):
    network = batchable(ConvGru(hidden=hidden).build(40, 3), kernels=True)
    network.dropout.forward = lambda x, layer=network.dropout: layer.drop(x, torch.tensor(1), 2**31, 2.0)
    network(torch.zeros(16, 101, 40), torch.full([16], 101)).sum().backward()
gather(torch.zeros(2, 3, dtype=torch.int64), torch.zeros(2, 101, 40))
print(json.dumps(needs))
