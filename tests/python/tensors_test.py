"""Which tensors are taken, and what comes back."""

import numpy as np
import opzero
import pytest
import torch
from numpy.testing import assert_array_equal
from torch.testing import assert_close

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
