import importlib.util

import pytest
import torch

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, needs_gpu])])
def device(request):
    return request.param


@pytest.fixture
def triton_device(device):
    """The GPU, or without one the CPU and Triton's interpreter."""
    if not importlib.util.find_spec("triton"):
        pytest.skip("needs Triton")
    if device == "cpu" and torch.cuda.is_available():
        pytest.skip("the kernels are compiled for the GPU")
    return device
