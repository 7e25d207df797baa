"""What a user of NumPy or PyTorch would try first."""

import importlib.metadata
import inspect
import json

import numpy as np
import opzero
import pytest
import torch
from opzero import _operators
from torch.nn import functional
from torch.testing import assert_close

X = torch.randn(2, 4, 3, 6, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64, torch.uint8])
@pytest.mark.parametrize("number", [3, 0.1, True])
def test_a_number_stands_for_a_tensor_as_in_pytorch(dtype, number):
    x = torch.tensor([1, 2, 77, 101], dtype=dtype)
    wide = x.double()
    for ours, exact in [
        (opzero.mul(number, x), number * wide),
        (opzero.add(number, x), number + wide),
        (opzero.maximum(x, number), wide.clamp(min=number)),
        (opzero.where(x > 2, x, number), torch.where(x > 2, wide, number)),
    ]:
        expected = exact.long() if not ours.is_floating_point() else exact
        assert_close(ours, expected.to(torch.result_type(x, number)))
    assert_close(opzero.mul(number, x), torch.mul(number, x), rtol=0, atol=0)
    assert_close(opzero.lt(number, x), number < x)


def test_numbers_elsewhere():
    assert_close(opzero.sub(1, X), 1 - X)
    assert_close(opzero.div(1, X[0, 0, 0, 0].half()), 1 / X[0, 0, 0, 0].half())
    assert_close(opzero.pow(X, 2), X**2)
    assert_close(opzero.where(X > 0, 1, 0.5), torch.where(X > 0, 1, 0.5))
    assert_close(opzero.take(X, 1, 2), X[:, 2])
    assert_close(opzero.atan2(1, 1, out=torch.empty(())), torch.tensor(torch.pi / 4))
    assert opzero.mul(2, np.int8(3)) == 6
    for number in (-1, 256):
        with pytest.raises(ValueError, match="which uint8 cannot hold"):
            opzero.maximum(np.ones(1, np.uint8), number)


def test_numbers_and_joined_functions_fuse():
    def function(x):
        ones = opzero.ones_like(x)
        return opzero.sum(opzero.sub(1, opzero.maximum(opzero.mul(x, ones), 0)), axis=-1)

    assert opzero.merged(function).plan(X).launch_count == 1
    assert_close(opzero.merged(function)(X), (1 - X.relu()).sum(-1))
    layer = opzero.merged(lambda x, w: opzero.relu(opzero.linear(x, w, w[:, 0])))
    assert layer.plan(X, X[0, 0]).launch_count == 1


@pytest.mark.parametrize("axis", ["axis", "dim"])
@pytest.mark.parametrize("keep", ["keepdims", "keepdim", "keep_dim"])
@pytest.mark.parametrize("name", ["sum", "mean", "var", "amax", "argmax", "prod", "logsumexp"])
def test_reductions_take_each_spelling(name, axis, keep):
    ours = getattr(opzero, name)(X, **{axis: 1, keep: True})
    assert_close(ours, getattr(torch, name)(X, dim=1, keepdim=True))


def test_every_parameter_for_axes_has_each_spelling():
    for name in _operators.__all__:
        function = getattr(opzero, name)
        parameters = inspect.signature(function).parameters
        if {"dim", "dims", "axis"} & set(parameters):
            spellings = dict.fromkeys(["dim", "axis"], 0)
            with pytest.raises(TypeError, match="and another"):
                function(**spellings)


def test_other_spellings():
    assert_close(opzero.gather(X, axis=0, index=(X > 0).long()), X.gather(0, (X > 0).long()))
    assert_close(opzero.var(X, ddof=0), X.var(correction=0))
    assert_close(opzero.max(X, axis=(0, 1)), X.amax((0, 1)))
    assert_close(opzero.min(X, dim=1, keepdim=True), tuple(X.min(1, keepdim=True)))
    assert_close(opzero.gelu(X, approximate="tanh"), functional.gelu(X, approximate="tanh"))
    assert_close(opzero.mse_loss(X, 1, reduction="sum"), ((X - 1) ** 2).sum())
    assert_close(opzero.split(X, 4, axis=-1), list(X.split(4, -1)))
    assert_close(opzero.split(X, [1, 3], 1), list(X.split([1, 3], 1)))
    with pytest.raises(ValueError, match="'fast', not one of 'none', 'tanh'"):
        opzero.gelu(X, approximate="fast")
    assert opzero.__version__ == importlib.metadata.version("opzero")


def test_new_tensors():
    assert_close(opzero.arange(5), np.arange(5))
    assert_close(opzero.arange(1, 0, -0.1, dtype=np.float64), np.arange(1, 0, -0.1))
    assert_close(opzero.arange(3, like=X), torch.arange(3))
    assert_close(opzero.zeros((2, 3)), np.zeros((2, 3), "f"))
    assert_close(opzero.ones(2, "bool", like=X), torch.ones(2, dtype=torch.bool))
    assert_close(opzero.full([2], 2**62 + 1), np.full(2, 2**62 + 1))
    assert_close(opzero.full_like(X.bfloat16(), 0.1), torch.full_like(X.bfloat16(), 0.1))
    assert opzero.empty_like(X.long()).dtype == torch.int64
    assert opzero.zeros_like(X).resize_(1000).shape == (1000,)
    with pytest.raises(ValueError, match="negative length"):
        opzero.zeros(-1)
    with pytest.raises(RuntimeError, match=r"alloc|overflow"):
        opzero.zeros((2**55, 2), like=X)


@pytest.mark.parametrize("x", [X, X.mT.contiguous().mT, X[0, 0], X[0, 0, 0], X[:0]])
def test_linear(x):
    weight = X[1, 1]
    for bias in (None, weight[:, 0]):
        assert_close(opzero.linear(x, weight, bias), functional.linear(x, weight, bias))


def test_attention_has_its_defaults_in_packed_and_paged_layouts():
    q, k, v = torch.randn(4, 6, 8), torch.randn(2, 6, 8), torch.randn(2, 6, 8)
    theirs = functional.scaled_dot_product_attention
    expected = theirs(q, k, v, is_causal=True, enable_gqa=True)
    assert_close(opzero.attention(q, k, v, layout="NSD", causal=True, precision_mode=0), expected)
    lengths = {"query_lengths": [6], "kv_lengths": [6]}
    assert_close(opzero.attention(q, k, v, layout="NTD", sparse_mode=2, **lengths), expected)
    paged = {"block_table": torch.tensor([[0, 1]], dtype=torch.int32), "layout": "BNSD_BSND"}
    pages = [x.unflatten(1, (2, 3)).transpose(0, 1) for x in (k, v)]
    assert_close(
        opzero.attention(q[None], *pages, sparse_mode=2, **paged)[0].transpose(0, 1), expected
    )
    with pytest.raises(ValueError, match="give a sparse_mode"):
        opzero.attention(q, k, v, layout="NTD", causal=True, **lengths)
    with pytest.raises(ValueError, match="give a sparse_mode"):
        opzero.attention(q[None], *pages, causal=True, **paged)


@pytest.mark.parametrize("causal", [False, True])
def test_attention_on_plain_tensors(causal):
    theirs = functional.scaled_dot_product_attention
    key = torch.cat([X, X.cos()], 2)[:, :2, :5]
    value = key.sin()
    expected = theirs(X, key, value, is_causal=causal, enable_gqa=True)
    assert_close(opzero.attention(X, key, value, causal=causal), expected)
    by_token = (tensor.transpose(1, 2) for tensor in (X, key, value))
    assert_close(
        opzero.attention(*by_token, causal=causal, layout="BSND"), expected.transpose(1, 2)
    )
    rows = X[0]
    assert_close(
        opzero.attention(rows, rows, rows, causal=causal),
        theirs(rows, rows, rows, is_causal=causal),
    )

    hidden = torch.tensor([False, True, False, False, False]).expand(3, 5)
    seen = ~hidden & (torch.ones(3, 5).tril() > 0 if causal else True)
    masked = opzero.attention(X, key, value, mask=hidden, causal=causal)
    assert_close(masked, theirs(X, key, value, seen, enable_gqa=True))


def test_a_profile_is_written_and_summed_even_after_an_error(tmp_path, capsys):
    with pytest.raises(KeyError), opzero.profile(tmp_path / "trace.json") as profile:
        for _ in range(3):
            opzero.exp(X)
        opzero.matmul(X, X.mT)
        with pytest.raises(RuntimeError, match="already running"), opzero.profile():
            pass
        raise KeyError
    rows = {row.operator: row for row in profile.kernels}
    assert (rows["aclnnExp"].launches, rows["aclnnExp"].bytes) == (3, 3 * 2 * X.nbytes)
    assert rows["aclnnMatmul"].seconds > 0
    assert capsys.readouterr().out == f"{profile}\n"
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert sum(e["cat"] == "kernel" for e in events) == sum(r.launches for r in profile.kernels)
    with pytest.raises(FileNotFoundError), opzero.profile(tmp_path / "none" / "trace.json"):
        pytest.fail("the block ran")
    with opzero.profile(quiet=True) as profile:
        pass
    assert not profile.kernels


def test_a_notebook_gets_a_picture_if_dot_is_there(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    plans = opzero.merged(opzero.exp).plan(X), opzero.record(opzero.exp, X)
    for plan in plans:
        assert plan._repr_mimebundle_(include=None) == {"text/plain": plan.describe()}
    (tmp_path / "dot").write_text('#!/bin/sh\nread -r a _; echo "<?xml?><svg>$1 $a</svg>"')
    (tmp_path / "dot").chmod(0o755)
    for plan in plans:
        assert plan._repr_mimebundle_()["image/svg+xml"] == "<svg>-Tsvg digraph</svg>"
