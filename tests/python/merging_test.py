import gc
import threading
import weakref
from collections import namedtuple

import numpy as np
import opzero
import pytest
import torch
from numpy.testing import assert_array_equal
from torch.testing import assert_close

X = np.linspace(-3, 3, 24, dtype=np.float32).reshape(4, 6)


def swiglu(gate, up):
    return opzero.mul(opzero.silu(gate), up)


def test_a_chain_is_one_launch_with_the_bits_of_its_calls():
    fused = opzero.merged(swiglu)
    assert_array_equal(fused(X, up=X), swiglu(X, X), strict=True)
    assert_close(fused(torch.from_numpy(X), X), torch.from_numpy(swiglu(X, X)))
    plan = fused.plan(X, X)
    assert (plan.launch_count, plan.workspace_size) == (1, 0)
    assert "Silu" in plan.describe()
    assert plan.describe("dot").startswith("digraph")


def test_nothing_runs_until_the_block_ends_and_then_it_can_run_again():
    total = np.zeros_like(X)
    with opzero.merge() as calls:
        opzero.add_(total, opzero.abs(X))
        assert not total.any()
    assert_array_equal(total, abs(X))
    calls.run()
    assert_array_equal(total, 2 * abs(X))
    opzero.merged(opzero.zero_).plan(total)
    assert total.all()


def test_views_lists_and_writes_of_virtual_tensors():
    with opzero.merge() as calls:
        doubled = opzero.mul(X, 2)
        assert (doubled.shape, doubled.dtype, doubled.ndim) == ((4, 6), "float32", 2)
        before = calls.keep(doubled)
        opzero.add_(doubled, 1)
        view = doubled.reshape(2, -1, 6).permute((2, 0, 1))
        joined = calls.keep(opzero.cat([view, view]))
        copied = opzero.copy_(np.empty((4, 6)), doubled)
    assert_array_equal(before, 2 * X)
    assert_array_equal(copied, 2 * X + 1)
    assert_array_equal(joined, np.tile((2 * X + 1).reshape(2, 2, 6).transpose(2, 0, 1), (2, 1, 1)))


def test_a_merge_holds_the_tensors_that_only_it_uses():
    with opzero.merge() as calls:
        result = calls.keep(opzero.add(np.full(2**16, 1.0), torch.full([2**16], 2.0)))
        gc.collect()
        clutter = [np.full(2**16, 7.0), torch.full([2**16], 7.0)]
    assert (result == 3).all()
    assert all((x == 7).all() for x in clutter)


def test_a_merge_holds_memory_that_a_tensor_lets_go_of():
    array = np.ones(4)
    memory, weight = weakref.ref(array), torch.from_numpy(array)
    del array
    with opzero.merge(run=False) as calls:
        result = calls.keep(opzero.neg(weight))
    weight.data = torch.zeros(4, dtype=torch.float64)
    assert memory() is not None
    calls.run()
    assert result.tolist() == [-1] * 4
    del calls
    assert memory() is None


def test_merged_functions_nest_and_keep_what_they_return():
    pair = namedtuple("pair", "low high")

    class Layer:
        @opzero.merged
        def __call__(self, x):
            gated = opzero.merged(swiglu)(x, x)
            return {"range": pair(opzero.amin(gated), opzero.amax(gated)), "rest": [3, x]}

    result = Layer()(X)
    assert result["range"].low == swiglu(X, X).min()
    assert result["range"].high == swiglu(X, X).max()
    assert result["rest"][1] is X


def test_a_first_call_with_no_tensor_follows_like():
    with opzero.merge(like=torch.ones(1)) as calls:
        steps = calls.keep(opzero.arange(0, 3))
    assert_close(steps, torch.arange(3))


def test_an_error_abandons_the_calls():
    out = np.zeros_like(X)
    with pytest.raises(ValueError, match="does not broadcast"), opzero.merge() as calls:
        opzero.add(opzero.exp(X, out=out), X.T)
    assert not out.any()
    with pytest.raises(RuntimeError, match="only once its block has ended"):
        calls.run()
    assert opzero.exp(X, out=out).all()


def test_misuse_is_refused():
    with opzero.merge() as calls:
        virtual = opzero.neg(X)
        with pytest.raises(RuntimeError, match="already in a merge"), opzero.merge():
            pass
        with pytest.raises(ValueError, match="does not hold the elements"):
            virtual.reshape(5)
    with pytest.raises(RuntimeError, match="only once"), calls:
        pass
    with pytest.raises(ValueError, match="only in the merge that made it"):
        opzero.neg(virtual)
    with opzero.merge() as other, pytest.raises(ValueError, match="only in the merge that made it"):
        other.keep(virtual)
    assert other.launch_count == 0


def test_other_threads_are_not_recorded():
    results = []
    with opzero.merge():
        thread = threading.Thread(target=lambda: results.append(opzero.neg(X)))
        thread.start()
        thread.join()
    assert_array_equal(results, [-X])
