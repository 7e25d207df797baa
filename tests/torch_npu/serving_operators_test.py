"""The serving operators as torch_npu calls them, beside plain formulas on the CPU."""

import sys
from pathlib import Path

import pytest
import torch
import torch_npu
from torch.utils._pytree import tree_map_only

sys.path.append(str(Path(__file__).parents[1] / "opinfo"))
import serving_formulas as plain


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def npu(*values):
    return tree_map_only(torch.Tensor, lambda x: x.npu(), values)


def randn(*shapes, dtype=torch.float32):
    return [torch.randn(shape).to(dtype) for shape in shapes]


def ints(*values):
    return torch.tensor(values, dtype=torch.int32)


def same(ours, theirs, **tolerances):
    ours = tree_map_only(torch.Tensor, lambda x: x.detach().cpu(), ours)
    torch.testing.assert_close(ours, theirs, **tolerances)


def gradients(function, inputs, grad):
    inputs = [x.detach().requires_grad_() for x in inputs]
    return torch.autograd.grad(function(*inputs), inputs, grad)


def test_rotary_and_its_gradients():
    x, cos, sin, grad = randn((2, 5, 3, 8), (1, 5, 1, 8), (1, 5, 1, 8), (2, 5, 3, 8))
    same(torch_npu.npu_rotary_mul(*npu(x, cos, sin)), plain.rotary(x, cos, sin))
    wanted = plain.rotary_gradients(grad, cos, sin, x, 0)
    same(gradients(torch_npu.npu_rotary_mul, npu(x, cos, sin), grad.npu()), wanted)
    with_fixed_tables = lambda x: torch_npu.npu_rotary_mul(x, *npu(cos, sin))  # noqa: E731
    same(gradients(with_fixed_tables, npu(x), grad.npu()), wanted[:1])


def test_interleaved_rotary():
    tensors = randn((2, 3, 5, 8), (2, 1, 5, 8), (2, 1, 5, 8), dtype=torch.bfloat16)
    same(torch_npu.npu_interleave_rope(*npu(*tensors)), plain.rotary(*tensors, 3))


@pytest.mark.parametrize(("name", "mode"), [("half", 0), ("interleave", 1)])
def test_rotary_of_two_parts_of_one_tensor(name, mode):
    qkv, cos, sin = randn((5, 8, 8), (5, 1, 8), (5, 1, 8))
    ours = qkv.npu()
    torch_npu.npu_apply_rotary_pos_emb(ours[:, :4], ours[:, 4:6], *npu(cos, sin), "TND", name)
    same(ours, torch.cat([plain.rotary(qkv[:, :6], cos, sin, mode), qkv[:, 6:]], 1))


def test_rotary_from_a_cache():
    positions = torch.randint(9, (3, 5))
    tensors = randn((5, 48), (5, 16), (9, 16))
    ours = torch_npu.npu_mrope(*npu(positions[0], *tensors), 16)
    same(ours, plain.cached_rotary(positions[0], *tensors, None, 16, True))
    options = {"mrope_section": [4, 2, 2], "rotary_mode": "interleave", "cache_mode": "interleave"}
    ours = torch_npu.npu_mrope(*npu(positions, *tensors), 16, **options)
    same(ours, plain.cached_rotary(positions, *tensors, [4, 2, 2], 16, False, 1))


def test_adamw_follows_pytorchs():
    start, *grads = randn(*[(3, 7)] * 4)
    param = torch.nn.Parameter(start.clone())
    optimizer = torch.optim.AdamW([param], 0.05, (0.875, 0.9375), 1e-8, 0.1)
    state = npu(start, torch.zeros(3, 7), torch.zeros(3, 7))
    for step, param.grad in enumerate(grads):
        optimizer.step()
        settings = (0.875**step, 0.9375**step, 0.05, 0.1, 0.875, 0.9375, 1e-8)
        torch_npu.npu_apply_adam_w(*settings, param.grad.npu(), None, False, False, out=state)
    moments = optimizer.state[param]
    same(state, (param.detach(), moments["exp_avg"], moments["exp_avg_sq"]))


def test_top_k_top_p():
    logits, p, k = torch.randn(3, 50), torch.tensor([0.9, 0.5, 0.7]), ints(50, 20, 3)
    same(torch_npu.npu_top_k_top_p(*npu(logits, p, k)), plain.top_k_top_p(logits, p, k))
    torch_npu.npu_top_k_top_p(*npu(logits, p, ints(50, 51, 3)))
    with pytest.raises(RuntimeError, match="k is below 1 or above"):
        torch.npu.synchronize()


def test_clipped_swiglu():
    x, groups = 5 * torch.randn(6, 10), torch.tensor([1, 3])
    ours = torch_npu.npu_clipped_swiglu(x.npu(), group_index=groups.npu(), bias=0.5)
    same(ours, plain.clipped_swiglu(x, groups, -1, 1.702, 7, 0.5, True))


def test_the_gradients_of_rms_norm_and_swiglu():
    def ours(x, gamma):
        return torch_npu.npu_swiglu(torch_npu.npu_rms_norm(x, gamma, 1e-5)[0])

    def theirs(x, gamma):
        gate, up = torch.rms_norm(x, [12], gamma, 1e-5).chunk(2, -1)
        return torch.nn.functional.silu(gate) * up

    *inputs, grad = randn((2, 5, 12), (12,), (2, 5, 6))
    same(gradients(ours, npu(*inputs), grad.npu()), gradients(theirs, inputs, grad))


@pytest.mark.parametrize("mode", [None, "Norm", "PA_NZ"])
def test_scattering_to_a_cache(mode):
    shape = (5, 4, 3, 4) if mode == "PA_NZ" else (5, 3, 2, 8)
    key, value, keys, values = randn((4, 2, 8), (4, 2, 8), shape, shape, dtype=torch.float16)
    slots, ours = ints(14, -1, 0, 7), npu(keys, values)
    torch_npu.npu_scatter_pa_kv_cache(*npu(key, value), *ours, slots.npu(), cache_mode=mode)
    same(
        ours, (plain.scattered(key, keys, slots, mode), plain.scattered(value, values, slots, mode))
    )


def test_a_slot_past_the_end_is_reported_and_skipped():
    key, cache = randn((4, 2, 8), (5, 3, 2, 8), dtype=torch.float16)
    ours = npu(cache, cache)
    torch_npu.npu_scatter_pa_kv_cache(
        *npu(key, key), *ours, *npu(ints(15, -1, 2, 3)), cache_mode="Norm"
    )
    with pytest.raises(RuntimeError, match="a slot is past the end"):
        torch.npu.synchronize()
    same(ours, [plain.scattered(key, cache, ints(-1, -1, 2, 3), "Norm")] * 2)


def test_gathering_from_a_cache():
    keys, values, blank = randn((5, 3, 2, 8), (5, 3, 2, 8), (9, 2, 8), dtype=torch.float16)
    tables, lengths, offsets = ints([4, 0, 2], [1, 3, 5]), ints(4, 4), ints(3, 0)
    ours = npu(blank, blank)
    inputs = npu(keys, values, tables, lengths)
    torch_npu.npu_gather_pa_kv_cache(*inputs, *ours, seq_offset=offsets.npu())
    wanted = [
        plain.gathered(x, tables, lengths, blank, offsets, "Norm", False) for x in (keys, values)
    ]
    same(ours, wanted)
    for bad in (ints(7, 0), ints(0, 3)):
        torch_npu.npu_gather_pa_kv_cache(*inputs, *ours, seq_offset=bad.npu())
        with pytest.raises(RuntimeError, match="runs past its block table, or a block is past"):
            torch.npu.synchronize()


@pytest.mark.parametrize("dtype", [torch.qint8, torch.quint8, torch.qint32])
def test_quantizing_is_pytorchs(dtype):
    x, scales = torch.arange(-300, 300).reshape(50, 3, 4) / 8, torch.tensor([0.25, 0.5, 2])
    zeros = ints(3, 0, 100)
    wanted = torch.quantize_per_channel(x, scales, zeros, 1, dtype).int_repr()
    same(torch_npu.npu_quantize(*npu(x, scales, zeros), dtype, 1), wanted)


@pytest.mark.parametrize(
    ("asked", "dtype"), [(torch.qint8, torch.int8), (torch.quint4x2, torch.int32)]
)
def test_quantizing_by_a_factor(asked, dtype):
    x, scales, offsets = randn((5, 16), (5, 1), (5, 1), dtype=torch.float16)
    ours = torch_npu.npu_quantize(*npu(9 * x, scales, offsets), asked, -2, False)
    same(ours, plain.ascend_quant(9 * x, scales, offsets, dtype, -2))


def test_dynamic_quantizing():
    x, smooth = randn((2, 3, 16), (2, 16), dtype=torch.bfloat16)
    same(torch_npu.npu_dynamic_quant(x.npu()), plain.dynamic_quant(x))
    options = {"smooth_scales": smooth.npu(), "group_index": ints(2, 6).npu()}
    ours = torch_npu.npu_dynamic_quant_asymmetric(x.npu(), **options, dst_type=torch.quint4x2)
    same(ours, plain.dynamic_quant(x, smooth, ints(2, 6), torch.int32, False))
    ours = torch_npu.npu_dynamic_quant(x.npu(), quant_mode="perchannel")
    same(ours, plain.dynamic_quant(x, mode="perchannel"))


@pytest.mark.parametrize("has_v", [False, True])
def test_filling_latent_caches(has_v):
    key_size, latent_size = (192, 128) if has_v else (32, 64)
    shapes = [
        (2, 1, 3, 192 if has_v else 96),
        (192 if has_v else 64,),
        (2, 1, 3, 32),
        (2, 1, 3, 32),
    ]
    *inputs, v = randn(*shapes, (2, 1, 3, 128))
    inputs += [
        torch.tensor([7, 2, -1, 0, 3, 4]),
        *randn((4, 2, 1, key_size), (4, 2, 1, latent_size)),
    ]
    options = {"cache_mode": "PA", "is_output_kv": True} | ({"v": v.npu()} if has_v else {})
    ours = torch_npu.npu_kv_rmsnorm_rope_cache(*npu(*inputs), **options)
    same(ours, plain.latent_caches(*inputs, [None, None], v if has_v else None, "PA"))


def test_a_product_by_head():
    a, b = randn((5, 4, 16), (4, 16, 32))
    ours = torch_npu.npu_transpose_batchmatmul(*npu(a, b), perm_x1=[1, 0, 2], batch_split_factor=2)
    same(ours, plain.transposed_product(a, b, [1, 0, 2], [0, 1, 2], 2))


def test_the_gated_delta_rule():
    query, key, value, beta, state = randn(
        (9, 2, 8), (9, 2, 8), (9, 4, 6), (9, 4), (2, 4, 6, 8), dtype=torch.bfloat16
    )
    key, beta = torch.nn.functional.normalize(key, dim=-1), beta.sigmoid()
    lengths, g = ints(4, 5), -torch.rand(9, 4)
    names = ("beta", "initial_state", "actual_seq_lengths", "g")
    options = dict(zip(names, npu(beta, state, lengths, g), strict=True))
    ours = torch_npu.npu_chunk_gated_delta_rule(*npu(query, key, value), scale=0.5, **options)
    same(ours, plain.delta_rule(query, key, value, beta, state, lengths, 0.5, g))


def test_the_indexer_and_its_gradients():
    query, key, weights, grad = randn((2, 4, 3, 8), (2, 6, 1, 8), (2, 4, 3), (2, 4, 1, 5))
    indices, values = plain.indexer(query, key, weights, None, None, None, 5, 3)
    inputs = npu(query, key, weights)
    same(torch_npu.npu_lightning_indexer(*inputs, sparse_count=5)[0], indices)

    def best(*inputs):
        return torch_npu.npu_lightning_indexer(*inputs, sparse_count=5, return_value=True)[1]

    same(best(*inputs), values)
    wanted = plain.indexer_gradients(query, key, grad, indices, weights, None, None)
    same(gradients(best, inputs, grad.npu()), wanted)


@pytest.mark.parametrize("reset", [-1e9, -torch.inf])
def test_the_delta_rule_decays_after_a_reset(reset):
    ones = torch.ones(3, 1, 1).npu()
    beta, g = npu(torch.tensor([[0.0], [1], [0]]), torch.tensor([[0], [reset], [-1]]))
    options = {"initial_state": ones[:1, None], "actual_seq_lengths": ints(3).npu(), "scale": 1}
    out, _ = torch_npu.npu_chunk_gated_delta_rule(ones, ones, ones, beta=beta, g=g, **options)
    torch.testing.assert_close(out.cpu().flatten(), torch.tensor([0.0, 0, -1]).exp().to(out.dtype))


@pytest.mark.parametrize("ends", [(4, 2, 6), (-1, 2, 6), (1, 2, 600), (2, 3, 4)])
def test_bad_ends_of_groups_are_reported(ends):
    x, smooth = npu(*randn((6, 8), (3, 8), dtype=torch.float16))
    torch_npu.npu_dynamic_quant(x, smooth_scales=smooth, group_index=ints(*ends).npu())
    with pytest.raises(RuntimeError, match=r"groups' ends|out of range"):
        torch.npu.synchronize()
