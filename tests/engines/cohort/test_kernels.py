import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import fedaudio
from fedaudio.engines.cohort.twins import batchable


@pytest.mark.parametrize(("kernel", "pool", "frames"), [(1, 1, 3), (3, 2, 1), (5, 3, 11), (7, 4, 2)])
def test_any_convolution_block_whatever_its_padding_holds(triton_device, kernel, pool, frames):
    torch.manual_seed(0)
    layer, results = fedaudio.ConvBlock(3, 5, kernel, pool), []
    x, lengths = torch.randn(3, frames, 3, requires_grad=True), torch.tensor([frames, 1, -(-frames // 2)])
    for module, device in (layer, "cpu"), (batchable(layer, True).to(triton_device), triton_device):
        out, pooled = module(x.to(device), lengths.to(device))
        gradients = torch.autograd.grad(out.sin().sum(), [x, *module.parameters()])
        results.append([out, pooled, *gradients])
    torch.testing.assert_close(*results, check_device=False)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("layer", [fedaudio.ConvBlock(4, 4), fedaudio.BiGRU(4, 4)])
def test_nan_is_not_swallowed(triton_device, layer):
    x, lengths = (
        torch.full((1, 4, 4), torch.nan, device=triton_device),
        torch.tensor([4], device=triton_device),
    )
    assert batchable(layer, True).to(triton_device)(x, lengths)[0].isnan().all()


@pytest.mark.slow
@pytest.mark.parametrize(("architecture", "shared_memory"), [(75, 64 << 10), (86, 99 << 10), (90, 227 << 10)])
def test_the_kernels_compile_for_real_gpus_and_fit_their_shared_memory(architecture, shared_memory):
    pytest.importorskip("triton")
    command = [sys.executable, Path(__file__).with_name("compile_kernels.py"), str(architecture)]
    needs = json.loads(subprocess.check_output(command, env=os.environ | {"TRITON_INTERPRET": "0"}))
    assert len(needs) == 6
    assert max(needs.values()) <= shared_memory
