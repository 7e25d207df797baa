"""The package on the simulator, which runs a stream's work only when something waits for it."""

import ctypes
import os
from pathlib import Path

import numpy as np
import opzero
import pytest
from numpy.testing import assert_array_equal
from snippets import run_page

FOLDER = Path(os.environ["OPZERO_FLAVOR_PATH"]).resolve()
CUDA = ctypes.CDLL(str(FOLDER / "libopzero_cuda_sim.so"))
NON_BLOCKING = 1
X = np.arange(6, dtype=np.float32).reshape(2, 3)

opzero.set_flavor("cuda_sim")


class Streamed(opzero.DeviceArray):
    """Stands in for PyTorch's CUDA tensors: it has a current stream, and frees without waiting."""

    stream = 0
    made = []  # noqa: RUF012

    def __init__(self, shape, dtype="float32"):
        super().__init__(shape, dtype)
        self.made.append(self)


opzero.register_framework(Streamed, lambda _, *made: Streamed(*made), lambda _: Streamed.stream)


def new_stream():
    stream = ctypes.c_void_p()
    assert CUDA.cudaStreamCreateWithPriority(ctypes.byref(stream), NON_BLOCKING, 0) == 0
    return stream.value


def test_each_call_runs_on_the_flavor_of_its_tensors():
    result = opzero.add(opzero.to_device(X), 1)
    assert isinstance(result, opzero.DeviceArray)
    assert_array_equal(result.numpy(), opzero.add(X, 1), strict=True)
    assert (opzero.get_flavor("cpu"), opzero.get_flavor("cuda")) == ("host", "cuda_sim")
    with pytest.raises(RuntimeError, match="cuda_sim is in use"):
        opzero.set_flavor("cuda")


def test_calls_are_queued_on_the_callers_current_stream():
    first, second = new_stream(), new_stream()
    Streamed.stream = first
    x = opzero.copy_(Streamed(X.shape), X)
    opzero.add_(x, 1)
    Streamed.stream = second
    assert_array_equal(x.numpy(), X)
    assert CUDA.cudaStreamSynchronize(ctypes.c_void_p(first)) == 0
    assert_array_equal(x.numpy(), X + 1)


def test_results_and_workspace_come_from_the_callers_allocator():
    Streamed.stream = new_stream()
    x = opzero.copy_(Streamed(X.shape), X)
    before = len(Streamed.made)
    with opzero.merge() as calls:
        result = calls.keep(opzero.add(opzero.cumsum(opzero.add(x, 1)), 1))
    assert calls.workspace_size > 0
    made = [(array.shape, array.dtype) for array in Streamed.made[before:]]
    assert made == [(X.shape, "float32"), ((calls.workspace_size,), "uint8")]
    assert_array_equal(result.numpy(), (X + 1).cumsum(-1) + 1)


def test_a_second_device_leaves_cudas_current_one_alone():
    far = opzero.add(opzero.to_device(X, device=1), 1)
    current = ctypes.c_int(-1)
    assert CUDA.cudaGetDevice(ctypes.byref(current)) == 0
    assert (far.device, current.value) == (1, 0)
    near = opzero.copy_(opzero.DeviceArray(X.shape), far)
    assert_array_equal(near.numpy(), X + 1)
    with pytest.raises(ValueError, match="y is on cuda:1, but x is on cuda:0"):
        opzero.add(near, far)
    with pytest.raises(ValueError, match="y is on the CPU, but x is on cuda:0"):
        opzero.add(near, X)


def test_a_fault_is_raised_by_the_next_wait():
    Streamed.stream = new_stream()
    opzero.take(opzero.copy_(Streamed(X.shape), X), 0, opzero.to_device(np.array([2])))
    with pytest.raises(IndexError, match="aclnnGatherV2"):
        opzero.synchronize()
    opzero.synchronize()


def test_a_definition_serves_both_flavors():
    leak = opzero.elementwise(lambda x, *, slope: opzero.expr.where(x > 2, x, slope * x))
    assert_array_equal(leak(opzero.to_device(X), slope=0.1).numpy(), leak(X, slope=0.1))


def test_bad_device_arrays_are_refused():
    with pytest.raises(ValueError, match="no array has shape"):
        opzero.DeviceArray([2], strides=[-1])
    with pytest.raises(ValueError, match="device"):
        opzero.DeviceArray([2], device=2)
    for length in (2**40, 2**62):
        with pytest.raises(MemoryError):
            opzero.DeviceArray([length])


def test_the_pages_example():
    page = Path("docs/python.md")
    run_page(page, on_device=True, OPZERO_FLAVOR="cuda_sim", OPZERO_FLAVOR_PATH=str(FOLDER))
