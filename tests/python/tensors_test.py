"""Which tensors are taken, and what comes back."""

import numpy as np
import opzero
import pytest
import torch
from numpy.testing import assert_array_equal
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils.flop_counter import FlopCounterMode

DTYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"
VIEWS = [
    lambda x: x.T,
    lambda x: x[::-1, ::-2],
    lambda x: x[1:3, 2::3],
    lambda x: x[2, 3, ...],
    lambda x: x[::-1, :0],
]


class Foreign:
    """Another library's tensor, from before DLPack 1.0."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self):
        return self.array.__dlpack__()


@pytest.mark.parametrize("dtype", [*DTYPES.split(), "complex64", "complex128"])
def test_every_dtype_comes_back_as_the_kind_that_went_in(dtype):
    array = np.array([1, 0, 0]).astype(dtype)
    flipped = opzero.flip(array, 0)
    assert type(flipped) is np.ndarray
    assert_array_equal(flipped, array[::-1], strict=True)
    assert_close(opzero.flip(torch.from_numpy(array), 0), torch.from_numpy(array[::-1].copy()))


def test_bfloat16_and_a_mix_of_libraries():
    x = torch.tensor([1.5, -2], dtype=torch.bfloat16)
    assert_close(opzero.mul(x, x), x * x)
    assert_close(opzero.add(x, np.ones(2, np.float32)), x.float() + 1)
    assert_array_equal(opzero.add(np.ones(2, np.float32), x), np.float32([2.5, -1]), strict=True)


@pytest.mark.parametrize("view", VIEWS)
def test_views_are_read_and_written_where_they_are(view):
    x = np.arange(24.0).reshape(4, 6)
    expected = x.copy()
    assert_array_equal(opzero.neg(view(x)), -view(x), strict=True)
    opzero.mul_(view(x), 2)
    view(expected)[...] *= 2
    assert_array_equal(x, expected)


def test_a_pytorch_view_is_written_where_it_is():
    x = torch.zeros(3, 4)
    opzero.add(torch.ones(1).expand(2, 2), 1, out=x[1:, ::2].T)
    assert x.tolist() == [[0] * 4, [2, 0, 2, 0], [2, 0, 2, 0]]


def test_a_read_only_array_is_only_read():
    x = np.ones(3)
    x.flags.writeable = False
    assert opzero.neg(x).tolist() == [-1] * 3
    for write in (
        lambda: opzero.neg(x, out=x),
        lambda: opzero.zero_(x),
        lambda: opzero.copy_(x, x),
    ):
        with pytest.raises(ValueError, match="is read-only"):
            write()
    assert x.tolist() == [1] * 3


def test_what_dlpack_would_misrepresent_is_refused():
    weight = torch.nn.Parameter(torch.ones(2))
    with pytest.raises(ValueError, match="x requires grad"):
        opzero.neg(weight)
    with torch.no_grad():
        assert_close(opzero.neg(weight), -torch.ones(2))
    conjugate = torch.tensor([1j]).conj()
    for lazy in (conjugate, conjugate.imag):
        with pytest.raises(ValueError, match="lazy conjugate or negation"):
            opzero.neg(lazy)
    with pytest.raises(TypeError, match="x has a dtype that opzero lacks"):
        opzero.neg(torch.ones(2).to(torch.float8_e5m2))
    for without_strided_memory in (torch.ones(2).to_sparse(), torch.ones(2, device="meta")):
        with pytest.raises((BufferError, RuntimeError, ValueError)):
            opzero.neg(without_strided_memory)


def test_another_library_needs_out_until_it_is_registered():
    x = Foreign(np.ones(2))
    assert opzero.neg(x, out=np.empty(2)).tolist() == [-1, -1]
    with pytest.raises(TypeError, match="cannot make a Foreign"):
        opzero.neg(x)
    opzero.register_framework(Foreign, lambda _, shape, dtype: Foreign(np.empty(shape, dtype)))
    assert opzero.neg(x).array.tolist() == [-1, -1]


def test_a_registered_kind_of_pytorch_tensor_is_still_not_misrepresented():
    class Tagged(torch.Tensor):
        pass

    opzero.register_framework(Tagged, lambda _, shape, dtype: np.empty(shape, dtype))
    assert opzero.neg(torch.tensor([1j]).as_subclass(Tagged)).tolist() == [-1j]
    with pytest.raises(ValueError, match="conjugate"):
        opzero.neg(torch.tensor([1j]).conj().as_subclass(Tagged))


def test_copy_casts_and_broadcasts():
    dst = torch.zeros(3, 2, dtype=torch.bfloat16)
    assert opzero.copy_(dst.T, np.arange(3)[::-1]).shape == (2, 3)
    assert dst.tolist() == [[2, 2], [1, 1], [0, 0]]
    with pytest.raises(ValueError, match=r"opzCopy: src has shape \[3\]"):
        opzero.copy_(dst, np.arange(3))


def test_arrays_that_mean_more_than_their_memory_are_refused(tmp_path):
    class WithUnits(np.ndarray):
        def __array_ufunc__(self, *_, **__):
            raise NotImplementedError

    with pytest.raises(ValueError, match="x has masked elements"):
        opzero.sum(np.ma.array([1.0, 1e20, 3.0], mask=[0, 1, 0]))
    with pytest.raises(ValueError, match="x is a WithUnits"):
        opzero.sum(np.ones(2).view(WithUnits))
    assert opzero.sum(np.ma.array([1.0, 3.0])) == 4
    assert opzero.sum(opzero.fill_(np.memmap(tmp_path / "file", "f", "w+", shape=2), 2)) == 4


def test_tensors_with_no_memory_of_their_own_are_refused():
    x, freed = torch.ones(4), torch.ones(4)[2:]
    freed.untyped_storage().resize_(0)
    for tensor in (TwoTensor(x, x)[2:], freed, torch._efficientzerotensor(4)[2:]):
        with pytest.raises(ValueError, match=r"is a TwoTensor|has no memory"):
            opzero.neg(tensor)
    for transform in (torch.func.functionalize, torch.vmap):
        with pytest.raises((ValueError, RuntimeError)):
            transform(lambda x: opzero.neg(x[2:]))(torch.ones(4, 4))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_what_a_trace_or_a_tangent_would_miss_is_refused():
    x = torch.ones(2)

    def function(v):
        return opzero.neg(v) + 1

    for trace in (
        make_fx(function),
        make_fx(function, pre_dispatch=True),
        lambda v: torch.jit.trace(function, v),
    ):
        with pytest.raises(ValueError, match="x is being traced"):
            trace(x)
    with forward_ad.dual_level(), FlopCounterMode(display=False):
        assert function(x).tolist() == [0, 0]
        with pytest.raises(ValueError, match="x has a tangent"):
            function(forward_ad.make_dual(x, x))


def planned_write(x):
    with opzero.merge(run=False) as calls:
        opzero.zero_(x)
    return calls.run


@pytest.mark.parametrize(
    "prepare",
    [
        lambda x: lambda: opzero.mul_(x, 10),
        lambda x: lambda: opzero.neg(np.ones(1), out=x[1:]),
        lambda x: lambda: opzero.copy_(x, np.zeros(2)),
        lambda x: lambda: opzero.merged(opzero.zero_)(x),
        planned_write,
    ],
)
def test_autograd_notices_a_write(prepare):
    weight, x = torch.ones(2, requires_grad=True), torch.ones(2)
    write = prepare(x)
    loss = (weight * x).sum()
    opzero.neg(x)
    with pytest.raises(ValueError, match="shape"):
        opzero.add_(x, torch.ones(3))
    loss.backward(retain_graph=True)
    write()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_an_inference_tensor_may_be_written():
    with torch.inference_mode():
        assert opzero.merged(opzero.add_)(opzero.add_(torch.ones(1), 1), 1) == 3


def test_inference_only_reads_running_statistics():
    x, mean, variance = np.full((2, 3), 5.0), np.ones(3), np.full(3, 4.0)
    mean.flags.writeable = variance.flags.writeable = False
    assert_array_equal(opzero.batch_norm(x, None, None, mean, variance, eps=0), np.full((2, 3), 2))
    with pytest.raises(ValueError, match="running_mean is read-only"):
        opzero.batch_norm(x, None, None, mean, variance, training=True)
