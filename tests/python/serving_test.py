"""The serving operators: their cost on a paged cache, and what they refuse or report."""

from functools import partial

import opzero
import pytest
import torch

SHAPE = (16, 2, 8)
LAYOUTS = {
    "apart": lambda blocks: (*torch.zeros(2, blocks, *SHAPE), "Norm"),
    "alternating blocks": lambda blocks: (*torch.zeros(blocks, 2, *SHAPE).unbind(1), "Norm"),
    "side by side": lambda blocks: (*torch.zeros(blocks, 16, 2, 16).chunk(2, -1), "Norm"),
    "heads first": lambda blocks: (*torch.zeros(2, blocks, 2, 16, 8).transpose(2, 3), "Norm"),
    "chunks": lambda blocks: (*torch.zeros(2, blocks, 4, 16, 4), "PA_NZ"),
}


def scatter_plan(keys, values, mode):
    key, value = torch.zeros(2, 3, 2, 8)
    return opzero.merged(opzero.scatter_pa_kv_cache_).plan(
        key, keys, torch.arange(3), value, values, mode
    )


def gather_plan(keys, values, mode):
    key, value = torch.zeros(2, 3, 2, 8)
    tables, lengths = torch.tensor([[1, 0]]), torch.tensor([3])
    return opzero.merged(opzero.gather_pa_kv_cache_).plan(
        keys, values, tables, lengths, key, value, None, mode
    )


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("plan_for", [scatter_plan, gather_plan])
def test_no_cache_is_copied(plan_for, layout):
    small, large = (plan_for(*LAYOUTS[layout](blocks)) for blocks in (2, 1000))
    assert small.workspace_size == large.workspace_size


@pytest.mark.parametrize("layout", ["apart", "side by side"])
def test_a_scatter_checks_the_slots_and_then_writes_each_cache(layout):
    assert scatter_plan(*LAYOUTS[layout](100)).launch_count == 3


X, CACHE, ONE = torch.ones(2, 2, 8), torch.ones(4, *SHAPE), torch.ones(1)
SLOTS = torch.tensor([0, 1])
SCATTER = partial(opzero.scatter_pa_kv_cache_, X, CACHE, SLOTS, X, CACHE)
INDEXER = partial(opzero.lightning_indexer, X[None], X[None, :, :1], X[None, ..., 0])
LATENT = (torch.ones(1, 1, 2, 8), torch.ones(4), *torch.ones(2, 1, 1, 2, 4), SLOTS[None])
LATENT += tuple(torch.ones(2, 1, 1, 3, 4))


@pytest.mark.parametrize(
    ("call", "option", "value", "name"),
    [
        (SCATTER, "cache_mode", "Alibi", "cacheMode"),
        (SCATTER, "scatter_mode", "Rope", "scatterMode"),
        (SCATTER, "compress_lens", SLOTS, "compressLens"),
        (SCATTER, "offsets", [0, 8], "offsets"),
        (partial(opzero.ascend_quant, X, ONE), "sqrt_mode", True, "sqrtMode"),
        (partial(opzero.ascend_quant, X, ONE), "round_mode", "floor", "roundMode"),
        (partial(opzero.dynamic_quant_v4, X), "dtype_max", 15, "dtypeMax"),
        (partial(opzero.dynamic_quant_v3, X), "is_symmetric", False, "isSymmetric"),
        (partial(opzero.kv_rms_norm_rope_cache_, *LATENT), "key_offset", ONE, "keyOffset"),
        (partial(opzero.transpose_batch_mat_mul, X, X.mT), "order_out", [0, 1, 2], "orderOut"),
        (INDEXER, "pre_tokens", 5, "preTokens"),
        (INDEXER, "sparse_mode", 2, "sparseMode"),
    ],
)
def test_an_option_with_no_known_meaning_is_refused(call, option, value, name):
    call()
    with pytest.raises(ValueError, match=f"{name}|{option}"):
        call(**{option: value})


DELTA = partial(opzero.chunk_gated_delta_rule, X, X, X, X[..., 0], torch.ones(1, 2, 8, 8))
PAGED = partial(INDEXER, None, SLOTS[1:], key_layout="PA_BSND")
GRADIENT = partial(
    opzero.lightning_indexer_grad, *INDEXER.args[:2], X[None, ..., :1].mT, weights=INDEXER.args[2]
)


@pytest.mark.parametrize(
    ("call", "good", "bad", "fault"),
    [
        (DELTA, [2], [3], "add up to more than the tokens"),
        (DELTA, [0], [-1], "length is negative"),
        (INDEXER, [2], [3], "length is negative or too great"),
        (PAGED, [[0]], [[1]], "a block is outside the cache"),
        (GRADIENT, [[[[1, -1]]] * 2], [[[[2, -1]]] * 2], "past the end of its sequence"),
        (partial(opzero.dynamic_quant_v2, X, X[0]), [1, 4], [1, 3], "out of range"),
        (
            lambda at: opzero.kv_rms_norm_rope_cache_(*LATENT[:4], at, *LATENT[5:]),
            [[2, -1]],
            [[3, 0]],
            "a slot is past",
        ),
        (
            lambda at: opzero.rope_with_sin_cos_cache(at, *X, X[0], [0], 8),
            [1, 0],
            [-1, 0],
            "out of range",
        ),
    ],
)
def test_a_bad_index_is_reported(call, good, bad, fault):
    call(torch.tensor(good))
    with pytest.raises(IndexError, match=fault):
        call(torch.tensor(bad))
