"""The ways to run gpuboost that must all give the same bits."""

from contextlib import contextmanager
from dataclasses import astuple
from functools import cache
from unittest.mock import patch

import numpy as np
import pytest

import gpuboost as gb
from gpuboost import _kernels
from gpuboost._backend import HOST, NoGPUError, backend_of, gpu_backend
from gpuboost._kernels import cpu


@cache
def has_gpu():
    try:
        gpu_backend()
    except NoGPUError:
        return False
    return True


@contextmanager
def reference():
    with gb.config_context(kernels="reference"):
        yield HOST


@contextmanager
def threads(count):
    """Use this many threads even on the least work."""
    with patch.multiple(
        cpu, _TASK_CELLS=1, _TEAM_CELLS=1, thread_count=lambda jobs: 1 if jobs == 1 else count
    ):
        yield HOST


@contextmanager
def strict():
    """A device that NumPy cannot read, which exposes any step that bypasses the backend."""
    xp = pytest.importorskip("array_api_strict")
    yield backend_of(xp.zeros(1, device=xp.Device("device1")))


def emulated_device():
    pytest.importorskip("cupy")
    pytest.importorskip("cuda.bindings")
    from tests.emulated_device import EmulatedDevice

    return EmulatedDevice()


@contextmanager
def emulated(device=None):
    device = device or emulated_device()
    from gpuboost._kernels.cuda import CudaKernels

    with patch.object(_kernels, "_create", lambda *_: CudaKernels(device)):
        yield HOST


@contextmanager
def cuda():
    """The GPU if there is one, and the emulator if not."""
    if has_gpu():
        yield gpu_backend()
    else:
        with emulated() as backend:
            yield backend


@contextmanager
def cupy_reference():
    if not has_gpu():
        pytest.skip("needs a GPU")
    with gb.config_context(kernels="reference"):
        yield gpu_backend()


PLATFORMS = [
    pytest.param(reference, id="reference"),
    pytest.param(lambda: threads(1), id="cpu-1"),
    pytest.param(lambda: threads(2), id="cpu-2"),
    pytest.param(lambda: threads(7), id="cpu-7"),
    pytest.param(strict, id="strict"),
    pytest.param(cuda, id="cuda", marks=pytest.mark.gpu),
    pytest.param(cupy_reference, id="cupy-reference", marks=pytest.mark.gpu),
]


def assert_same_bits(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    np.testing.assert_array_equal(actual, expected)
    assert actual.tobytes() == expected.tobytes()


def assert_same_model(actual, expected):
    for ours, theirs in zip(astuple(actual.forest_), astuple(expected.forest_), strict=True):
        assert_same_bits(ours, theirs)
