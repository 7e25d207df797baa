"""Signatures, results and errors. tests/opinfo/ has the values."""

import ctypes
import inspect
import json
import sys
from pathlib import Path

import numpy as np
import opzero
import pytest
import torch
from numpy.testing import assert_array_equal
from opzero import _operators
from torch.nn import functional
from torch.testing import assert_close

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def test_every_operator_of_the_table_has_a_documented_function():
    names = [entry["c_name"] for entry in json.loads(Path("python/table/table.json").read_text())]
    functions = {name for forms in _operators.FORMS.values() for name in forms.values()}
    documents = [getattr(opzero, function).__doc__ for function in functions]
    offered = [name for text in documents for name in text.split("In C: ")[1][:-1].split(" and ")]
    assert sorted(offered) == sorted(names)
    # So tests/opinfo, which runs every form, reaches them all.
    assert sum(len(forms) for forms in _operators.FORMS.values()) == len(names)


@pytest.mark.parametrize(
    ("name", "signature"),
    [
        ("add", "(x, y, alpha=1, *, out=None)"),
        ("eq_", "(x, y)"),
        ("gather", "(x, dim, index, *, out=None)"),
        ("matmul", "(a, b, *, math_mode=0, out=None)"),
        ("rms_norm", "(x, gamma, eps=1e-05, *, return_rstd=False, out=None)"),
        ("sort", "(x, dim=-1, *, stable=True, descending=False, out=None)"),
        ("uniform_", "(x, low=0, high=1, *, seed, offset=0)"),
    ],
)
def test_signatures(name, signature):
    assert str(inspect.signature(getattr(opzero, name))) == signature


@pytest.mark.parametrize("mode", [0x400, 0x800, 0xC00], ids=["down", "up", "toward zero"])
def test_softmax_and_attention_hide_keys_in_every_rounding_mode(mode):
    q, k, v = torch.randn(3, 1, 2, 64, 32, generator=torch.Generator().manual_seed(0))
    scores = q.masked_fill(k > 1, -torch.inf)
    set_rounding = ctypes.CDLL("libm.so.6").fesetround
    set_rounding(mode)
    try:
        weights, attended = opzero.softmax(scores, -1), opzero.attention(q, k, v, causal=True)
    finally:
        set_rounding(0)
    assert_close(weights, scores.softmax(-1))
    assert not weights[k > 1].any()
    assert_close(attended, functional.scaled_dot_product_attention(q, k, v, is_causal=True))


def test_out_and_in_place_return_the_tensor_that_they_wrote():
    out = np.zeros((2, 3), np.float64)
    assert opzero.add(X, X, alpha=2, out=out) is out
    assert opzero.add_(out, 1) is out
    assert_array_equal(out, 3 * X + 1)


def test_several_results_may_be_given_in_part():
    indices = np.empty((2, 3), np.int32)
    values, same = opzero.sort(X, descending=True, out=(None, indices))
    assert same is indices
    assert_array_equal(values, X[:, ::-1])
    assert_array_equal(indices, [[2, 1, 0]] * 2)


def test_results_follow_every_argument_of_calls_that_are_otherwise_alike():
    whole = X.astype(np.int32)
    for _ in range(2):
        assert [opzero.add(whole, y).dtype for y in (1, 1.5, 1j)] == ["i4", "f4", "c8"]
        assert [opzero.sum(X, dims).shape for dims in (0, 1, None)] == [(3,), (2,), ()]
        assert [opzero.cat([X] * count).shape for count in (1, 2)] == [(2, 3), (4, 3)]
        assert [opzero.topk(X, k)[0].shape for k in (1, 2)] == [(2, 1), (2, 2)]
        assert [len(opzero.arange(0, end)) for end in range(100)] == list(range(100))


@pytest.mark.parametrize("dtype", ["float16", np.float16, np.dtype("f2"), torch.float16])
def test_spellings_of_a_dtype(dtype):
    assert opzero.cast(X, dtype).dtype == np.float16


def test_a_sum_takes_its_dtype_from_out_or_widens_integers():
    small = np.full(3, 100, np.int8)
    assert opzero.sum(small).tolist() == 300
    assert opzero.sum(small, out=np.empty((), np.int8)).tolist() == 44


def test_scalars_keep_their_precision():
    assert opzero.add(np.array([1]), 2**62 + 1).tolist() == [2**62 + 2]
    assert opzero.fill_(np.empty(1, np.uint64), 2**64 - 1).tolist() == [2**64 - 1]
    assert opzero.mul(np.ones(1), 0.1).tolist() == [0.1]
    assert_array_equal(opzero.add(X, np.float32(2), alpha=np.int8(3)), X + 6)


def test_a_normal_keeps_its_mean_and_deviation_in_float64():
    unit = opzero.normal_(np.empty(8), seed=1)
    assert (opzero.normal_(np.empty(8), 123456789.123, 0, seed=1) == 123456789.123).all()
    assert_close(opzero.normal_(np.empty(8), 0, 1e-60, seed=1) * 1e60, unit, rtol=1e-14, atol=0)


@pytest.mark.parametrize("draw", [opzero.uniform_, opzero.normal_])
def test_seeds_and_offsets_have_64_bits(draw):
    def drawn(seed, offset=0):
        return tuple(draw(np.empty(4), seed=seed, offset=offset))

    assert drawn(2**64 - 1, np.uint64(2**63)) == drawn(-1, -(2**63))
    assert len({drawn(0), drawn(2**63), drawn(2**63 + 1), drawn(0, 2**63)}) == 4
    with pytest.raises(ValueError, match="seed does not fit in 64 bits"):
        drawn(2**64)


def test_index_select_keeps_the_rank_of_x():
    assert opzero.index_select(X, 1, np.array(2)).tolist() == [[2], [5]]
    assert opzero.index_select(np.array(7), 0, np.array([0])).tolist() == 7


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: opzero.add(X, X.T), ValueError, r"aclnnAdd: y has shape \[3, 2\], which does not"),
        (lambda: opzero.add(X, X, out=X.T.copy()), ValueError, "but the result has shape"),
        (lambda: opzero.softmax(X.astype(int)), TypeError, "aclnnSoftmax: x has dtype int64"),
        (lambda: opzero.add(X, [1]), TypeError, "y must be a tensor, not list"),
        (lambda: opzero.relu(None), TypeError, "x must be a tensor, not NoneType"),
        (lambda: opzero.add(X, X, alpha="2"), TypeError, "alpha must be a number, not str"),
        (lambda: opzero.add(X, 2**64), ValueError, "y does not fit in 64 bits"),
        (lambda: opzero.softmax(X, 1.0), TypeError, "dim must be an integer, not float"),
        (lambda: opzero.softmax(X, 2**63), ValueError, "dim does not fit in int64"),
        (lambda: opzero.sum(X, keep_dim=1), TypeError, "keep_dim must be a bool"),
        (lambda: opzero.mm(X, X.T, math_mode=256), ValueError, "math_mode is 256"),
        (lambda: opzero.cast(X, "float8"), TypeError, "no dtype float8"),
        (lambda: opzero.cast(X, "bfloat16"), TypeError, "which NumPy lacks"),
        (lambda: opzero.cat(X), TypeError, "inputs must be a list of tensors"),
        (lambda: opzero.cat([]), ValueError, "inputs is an empty list"),
        (lambda: opzero.cat([X] * 1025), ValueError, "the limit is 1024"),
        (lambda: opzero.sort(X, out=X.copy()), ValueError, "the call has 2 results"),
        (lambda: opzero.relu(np.ones((1,) * 9)), ValueError, "x has rank 9"),
        (lambda: opzero.take(X, 0, np.array([2])), IndexError, "aclnnGatherV2"),
        (lambda: opzero.expand(X, (2**55, 2, 3)), MemoryError, "allocate"),
    ],
)
def test_errors_are_ordinary_and_leave_nothing_behind(call, error, message):
    references = sys.getrefcount(X)
    with pytest.raises(error, match=message):
        call()
    assert sys.getrefcount(X) == references
    assert_array_equal(opzero.take(X, 0, np.array([1])), X[1:])


@pytest.fixture
def x():
    return torch.randn(2, 4, 3, 6, generator=torch.Generator().manual_seed(0))


def test_optional_results_come_in_their_place(x):
    gamma, total = x[0, 0, 0], x + 1
    normed = functional.rms_norm(total, [6], gamma, 1e-5)
    rstd = (total.square().mean(-1, keepdim=True) + 1e-5).rsqrt()
    assert_close(opzero.add_rms_norm(x, torch.ones(()), gamma), (normed, total))
    results = opzero.add_rms_norm(x, torch.ones(()), gamma, return_rstd=True)
    assert_close(results, (normed, rstd, total))
    _, lse = opzero.attention(x, [x], [x], heads=4, scale=0.5, layout="BNSD", return_lse=True)
    assert_close(lse, (x @ x.mT / 2).logsumexp(-1, keepdim=True))


def test_gradients_that_are_not_wanted_are_none(x):
    weight, wanted = x[:, :, :1, :1], (True, False, True)
    settings = ([1, 1], [0, 0], [1, 1], False, [0, 0], 1, [True] * 3)
    of_x, _, of_bias = torch.ops.aten.convolution_backward(x[:, :2], x, weight, [2], *settings)
    gradients = opzero.convolution_backward(x[:, :2], x, weight, wanted=wanted)
    assert_close(gradients, (of_x, None, of_bias))


def test_a_transformed_weight_is_the_same_tensor():
    weight = torch.ones(6, 2, dtype=torch.int8)
    assert opzero.trans_matmul_weight(weight) is weight


def test_a_repeated_call_follows_its_addresses_layouts_and_settings():
    line = np.arange(12.0)
    for _ in range(3):
        for first, step, alpha in [(0, 1, 2), (4, 1, 2), (4, -1, 2), (1, 1, 2), (4, 1, 2.5)]:
            out, x = line[:4], line[first:][:4][::step]
            expected = x[::-1] + alpha * x
            assert_array_equal(opzero.add(x[::-1], x, alpha), expected)
            assert opzero.add(x[::-1], x, alpha, out=out) is out
            assert_array_equal(out, expected)
        assert np.signbit([opzero.mul(line[-1:], zero)[0] for zero in (0.0, -0.0)]).tolist() == [
            0,
            1,
        ]
    unaligned = np.frombuffer(bytearray(33), offset=1)
    with pytest.raises(ValueError, match=r"aclnnAdd: x has a data pointer that is not aligned"):
        opzero.add(unaligned[::-1], line[:4], 2)
