import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import fedaudio
from fedaudio.engines.base import with_twins
from fedaudio.engines.processes.twins import TWINS
from fedaudio.engines.processes.twins.matrices import matmul, transpose

sizes = st.integers(1, 150)
row_lengths = st.lists(st.integers(1, 60), min_size=1, max_size=9)
widths = st.sampled_from([1, 5, 16, 19, 70])


@given(sizes, st.integers(0, 300), sizes, st.booleans(), st.booleans())
def test_matmul_is_numpys_and_writes_nowhere_else(rows, depth, columns, flipped, accumulate):
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((rows, depth), np.float32), rng.standard_normal((depth, columns), np.float32)
    surround = rng.standard_normal((rows + 2, columns + 2), np.float32)
    expected = surround.astype(np.float64)
    expected[1:-1, 1:-1] = a.astype(np.float64) @ b + accumulate * expected[1:-1, 1:-1]
    matmul(np.asfortranarray(a) if flipped else a, b, surround[1:-1, 1:-1], accumulate)
    np.testing.assert_allclose(surround, expected, atol=1e-4)


@given(sizes, sizes)
def test_transpose(rows, columns):
    matrix = np.arange(rows * columns, dtype=np.float32).reshape(rows, columns)
    result = np.empty((columns, rows), np.float32)
    transpose(matrix, result)
    np.testing.assert_array_equal(result, matrix.T)


def assert_twin_agrees(layer, x, *lengths):
    results = []
    for module in layer, with_twins(layer, TWINS):
        torch.manual_seed(1)
        out = module(x.requires_grad_(), *lengths)
        out = out[0] if isinstance(out, tuple) else out
        results.append([out, *torch.autograd.grad(out, [x, *module.parameters()], torch.randn(out.shape))])
    assert type(module) is not type(layer)
    torch.testing.assert_close(results[1], results[0], rtol=1e-4, atol=1e-4)


def padded(lengths, width, spare):
    torch.manual_seed(0)
    return torch.randn(len(lengths), max(lengths) + spare, width), torch.tensor(lengths)


@given(row_lengths, widths, widths, st.integers(0, 3), st.sampled_from([(3, 2), (3, 2), (5, 3)]))
def test_conv_block(lengths, inputs, outputs, spare, shape):
    batch = padded(lengths, inputs, spare)
    assert_twin_agrees(fedaudio.ConvBlock(inputs, outputs, *shape), *batch)


@given(row_lengths, widths, widths, st.integers(0, 3))
def test_gru(lengths, inputs, hidden, spare):
    batch = padded(lengths, inputs, spare)
    assert_twin_agrees(fedaudio.BiGRU(inputs, hidden), *batch)


def test_gru_with_saturated_gates():
    x, lengths = padded([9, 4], 8, 0)
    assert_twin_agrees(fedaudio.BiGRU(8, 16), 30 * x, lengths)


@given(row_lengths, widths, st.integers(0, 3))
def test_mean_and_dropout(lengths, width, spare):
    x, counts = padded(lengths, width, spare)
    assert_twin_agrees(fedaudio.MaskedMean(), x, counts)
    assert_twin_agrees(fedaudio.Dropout(0.3), x)


@pytest.mark.parametrize("layer", [fedaudio.ConvBlock(4, 4), fedaudio.BiGRU(4, 4)])
def test_nan_is_not_swallowed(layer):
    out = with_twins(layer, TWINS)(torch.full((1, 6, 4), torch.nan), torch.tensor([6]))
    assert out[0].isnan().all()


@pytest.mark.parametrize("layer", [fedaudio.ConvBlock(4, 4), fedaudio.BiGRU(4, 4)])
@pytest.mark.parametrize(("width", "lengths"), [(5, [6, 6]), (4, [7, 6]), (4, [0, 6]), (4, [6])])
def test_shapes_that_do_not_fit_are_refused(layer, width, lengths):
    with pytest.raises(ValueError, match="expected"):
        with_twins(layer, TWINS)(torch.zeros(2, 6, width), torch.tensor(lengths))


def test_a_subclass_keeps_its_own_forward():
    class Mine(fedaudio.BiGRU):
        pass

    assert type(with_twins(Mine(2, 2), TWINS)) is Mine


@pytest.mark.slow
@pytest.mark.parametrize("features", ["", "+avx,+avx2,+fma"])
def test_narrower_vectors(features, tmp_path):
    if features and torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        pytest.skip("this CPU has no AVX2")
    target = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-m", "pytest", "-q", __file__], env=os.environ | target, check=True)
