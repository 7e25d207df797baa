"""Expert routing, grouped matmuls and products of int8, as torch_npu calls them."""

import pytest
import torch
import torch_npu
from torch.nn.functional import gelu, relu, silu
from torch.testing import assert_close
from torch.utils._pytree import tree_map_only

EXPERTS = torch.tensor([[2, 0], [3, 2], [0, 2], [2, 3], [0, 3]], dtype=torch.int)
ORDER = EXPERTS.flatten().argsort(stable=True)
TOKENS, PLACES = ORDER // 2, ORDER.argsort().int()
COUNTS = torch.tensor([3, 0, 4, 3])
ENDS = COUNTS.cumsum(0)
OWNERS = torch.arange(4).repeat_interleave(COUNTS)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def on_npu(function, *args, **kwargs):
    args, kwargs = tree_map_only(torch.Tensor, torch.Tensor.npu, (args, kwargs))
    results = function(*args, **kwargs)
    torch.npu.synchronize()
    return tree_map_only(torch.Tensor, torch.Tensor.cpu, results)


def codes(*shape):
    return torch.randint(-128, 128, shape, dtype=torch.int8)


def scales(*shape):
    """They survive packing, and products with them are exact."""
    return 2.0 ** torch.randint(-10, -6, shape)


def nearest(x):
    return x.round().clamp(-128, 127).char()


def quantized(x):
    scale = x.abs().amax(1) / 127
    return nearest(x / scale[:, None]), scale


def by_owner(x, weight):
    return (x.double()[:, None] @ weight.double()[OWNERS])[:, 0]


def test_gating():
    x, finished = torch.randn(5, 8), torch.tensor([False, True, False, False, True])
    weights, experts, rows = on_npu(torch_npu.npu_moe_gating_top_k_softmax, x, finished, 3)
    best = x.softmax(1).topk(3)
    assert_close(weights, best.values)
    assert_close(experts, best.indices.masked_fill(finished[:, None], 8).int())
    assert_close(rows, torch.arange(15).view(3, 5).T.int())


def route(x, **options):
    options = {"expert_tokens_num_flag": True, "active_expert_range": [0, 4]} | options
    return on_npu(torch_npu.npu_moe_init_routing_v2, x, EXPERTS, expert_num=4, **options)


def test_routing_carries_scales():
    x, scale = codes(5, 6), torch.rand(5)
    assert_close(route(x, scale=scale), (x[TOKENS], PLACES, ENDS, scale[TOKENS]))


def test_a_range_of_experts_needs_no_count():
    x, options = torch.randn(5, 6), {"expert_tokens_num_flag": True, "active_expert_range": [0, 4]}
    results = on_npu(torch_npu.npu_moe_init_routing_v2, x, EXPERTS, **options)
    assert_close(results[:3], (x[TOKENS], PLACES, ENDS))


def test_a_bad_place_is_reported_even_with_no_permuted_rows():
    places = torch.tensor([0, 1, 2, 99], dtype=torch.int32)
    torch_npu.npu_moe_token_unpermute(torch.ones(0, 2).npu(), places.npu())
    with pytest.raises(RuntimeError, match="out of range"):
        torch.npu.synchronize()


def test_routing_to_some_experts():
    x = torch.randn(5, 6)
    options = {"expert_tokens_num_type": 2, "row_idx_type": 1, "active_num": 8}
    rows, choices, pairs, _ = route(x, active_expert_range=[1, 4], **options)
    assert_close(rows, torch.cat([x[TOKENS[3:]], torch.zeros(1, 6)]))
    assert choices.tolist() == [*ORDER[3:].tolist(), -1, -1, -1]
    assert pairs.tolist() == [[2, 4], [3, 3], [0, 0], [0, 0]]


def test_routing_drops_pads_and_quantises():
    x, scale, offset = torch.randn(5, 6), torch.tensor([64.0]), torch.tensor([3.0])
    options = {"drop_pad_mode": 1, "expert_capacity": 3, "expert_tokens_num_type": 1}
    rows, places, counts, _ = route(x, scale=scale, offset=offset, quant_mode=0, **options)
    expected = nearest(x * scale + offset)[torch.tensor([[0, 2, 4], [0] * 3, [0, 1, 2], [1, 3, 4]])]
    expected[1] = 0
    assert_close((rows, counts), (expected, COUNTS))
    assert places.tolist() == [6, 0, 9, 7, 1, 8, -1, 10, 2, 11]


@pytest.mark.parametrize("smoothing", [0, 1, 4])
def test_routing_finds_scales(smoothing):
    x, smooth = torch.randn(5, 6), torch.rand(smoothing, 6) if smoothing else None
    rows, _, _, scale = route(x, scale=smooth, quant_mode=1)
    factors = 1 if smooth is None else smooth.expand(4, 6)[OWNERS]
    assert_close((rows, scale), quantized(x[TOKENS] * factors))


@pytest.mark.parametrize("kept", [10, 7])
@pytest.mark.parametrize("weighs", [False, True])
def test_permuting_there_and_back_with_gradients(kept, weighs):
    def fused(x, scale, probs):
        rows, places = torch_npu.npu_moe_token_permute(x, EXPERTS.npu(), kept)
        assert_close(places.cpu(), PLACES)
        return torch_npu.npu_moe_token_unpermute(rows * scale, places, probs if weighs else None)

    def plain(x, scale, probs):
        rows = torch.cat([x[TOKENS[:kept]] * scale, torch.zeros(10 - kept, 6)])[PLACES]
        return (rows.view(5, 2, 6) * probs[..., None]).sum(1) if weighs else rows

    def passes(function, grad, *inputs):
        inputs = [x.clone().requires_grad_() for x in inputs]
        result = function(*inputs)
        return result, torch.autograd.grad(result, inputs[: 2 + weighs], grad)

    tensors = [
        torch.randn(shape) for shape in [(5 if weighs else 10, 6), (5, 6), (kept, 1), (5, 2)]
    ]
    assert_close(on_npu(passes, fused, *tensors), passes(plain, *tensors))


def test_a_place_out_of_range_is_a_fault():
    with pytest.raises(RuntimeError, match="index is out of range"):
        on_npu(torch_npu.npu_moe_token_unpermute, torch.ones(10, 2), PLACES + 1)


def grouped(x, weight, group_list=ENDS, **options):
    options = {"split_item": 2, "group_type": 0} | options
    return on_npu(torch_npu.npu_grouped_matmul, x, weight, group_list=group_list, **options)


@pytest.mark.parametrize(
    ("form", "groups"),
    [(0, ENDS), (1, COUNTS), (2, torch.tensor([[0, 3], [2, 4], [3, 3], [0, 0]]))],
)
def test_each_form_of_group_list(form, groups):
    x, weight, bias = torch.randn(10, 6), torch.randn(4, 6, 5), torch.randn(4, 5)
    (result,) = grouped([x], [weight], groups, bias=[bias], group_list_type=form)
    assert_close(result, by_owner(x, weight).float() + bias[OWNERS])


@pytest.mark.parametrize("groups", [ENDS, ENDS.tolist()], ids=["tensor", "list"])
@pytest.mark.parametrize("split_item", [0, 2])
@pytest.mark.parametrize("one_x", [False, True])
def test_lists_of_tensors(groups, split_item, one_x):
    x, weight, bias = torch.randn(10, 6), torch.randn(4, 6, 5), torch.randn(4, 5)
    options = {"bias": list(bias), "split_item": split_item}
    if not one_x and split_item == 0:
        groups, options["group_type"] = None, -1
    results = grouped([x] if one_x else x.split(COUNTS.tolist()), list(weight), groups, **options)
    expected = by_owner(x, weight).float() + bias[OWNERS]
    assert_close(results, expected.split(COUNTS.tolist() if split_item == 0 else 10))


def test_a_group_list_must_agree_with_the_members_of_x():
    with pytest.raises(RuntimeError, match="groupList disagrees"):
        grouped(torch.ones(10, 6).split([3, 1, 3, 3]), list(torch.ones(4, 6, 5)))


@pytest.mark.parametrize("stacks", [False, True])
def test_int8_weights(stacks):
    x, weight, scale, offset = torch.randn(10, 6), codes(4, 6, 5), scales(4, 5), torch.randn(4, 5)
    members = (lambda t: [t]) if stacks else list
    terms = {"antiquant_scale": members(scale), "antiquant_offset": members(offset)}
    (result,) = grouped([x], members(weight), ENDS if stacks else ENDS.tolist(), **terms)
    assert_close(result, by_owner(x, (weight + offset[:, None]) * scale[:, None]).float())


@pytest.mark.parametrize(
    ("code", "activation"),
    [(0, torch.clone), (1, relu), (2, lambda x: gelu(x, approximate="tanh")), (5, silu)],
)
def test_groups_of_int8_with_a_scale_for_each_token(code, activation):
    x, weight, bias = codes(10, 20), codes(4, 20, 5), codes(4, 5).int()
    scale, token = scales(4, 5), scales(10) * 8
    terms = {"bias": [bias], "scale": [scale], "per_token_scale": [token]}
    (result,) = grouped([x], [weight], output_dtype=torch.half, act_type=code, **terms)
    expected = (by_owner(x, weight) + bias[OWNERS]) * scale[OWNERS] * token[:, None]
    assert_close(result, activation(expected).half())


@pytest.mark.parametrize("groups", [ENDS, ENDS.tolist()], ids=["tensor", "list"])
def test_groups_of_int8_to_int8(groups):
    x, weight, scale = codes(10, 20), codes(4, 20, 5), scales(4, 5)
    (result,) = grouped([x], list(weight), groups, scale=list(scale.view(torch.int).long()))
    assert_close(result, nearest(by_owner(x, weight) * scale[OWNERS]))


@pytest.mark.parametrize(
    ("options", "name"),
    [({"act_type": 4}, "activation"), ({"offset": [torch.ones(4, 5)]}, "offset")],
)
def test_what_no_source_fixes_is_refused_by_name(options, name):
    with pytest.raises(RuntimeError, match=f"{name} is"):
        grouped([torch.ones(10, 6)], [torch.ones(4, 6, 5)], **options)


@pytest.mark.parametrize("dtype", [torch.int32, torch.int8, torch.half, torch.bfloat16])
def test_a_product_of_int8(dtype):
    a, b, bias, scale = codes(2, 7, 32), codes(32, 8), codes(8).int(), scales(8)
    result = on_npu(torch_npu.npu_quant_matmul, a, b, scale, bias=bias, output_dtype=dtype)
    sums = a.int() @ b.int() + bias
    expected = {torch.int32: sums, torch.int8: nearest(sums * scale)}
    assert_close(result, expected.get(dtype, (sums * scale).to(dtype)), rtol=0, atol=0)


@pytest.mark.parametrize("packs", [False, True])
def test_an_offset_counts_once(packs):
    a, b, scale, offset = codes(7, 32), codes(32, 8), scales(8), codes(8).float()
    if packs:
        packed = on_npu(torch_npu.npu_trans_quant_param, scale, offset)
        result = on_npu(torch_npu.npu_quant_matmul, a, b, packed)
    else:
        result = on_npu(torch_npu.npu_quant_matmul, a, b, scale, offset=offset)
    assert_close(result, nearest((a.int() @ b.int()) * scale + offset))


def test_a_product_of_int8_with_a_scale_for_each_token():
    a, b, bias, scale, token = codes(7, 32), codes(32, 8), torch.randn(8), scales(8), scales(7)
    terms = {"bias": bias, "pertoken_scale": token, "output_dtype": torch.bfloat16}
    expected = (a.int() @ b.int()) * scale * token[:, None] + bias
    assert_close(on_npu(torch_npu.npu_quant_matmul, a, b, scale, **terms), expected.bfloat16())


@pytest.mark.parametrize("mode", ["pertoken", "pertensor"])
def test_quantising_and_multiplying_groups(mode):
    x, smooth = torch.randn(10, 20).half(), torch.rand(20).half()
    weight, scale = codes(4, 5, 20), scales(4, 5)
    rows, factors = quantized(x.float() * smooth)
    options = {"smooth_scale": smooth, "quant_mode": mode}
    if mode == "pertensor":
        factors = options["x_scale"] = torch.tensor([2.0**-7])
        rows = nearest(x.float() * smooth / factors)
    result = on_npu(torch_npu.npu_quant_grouped_matmul_dequant, x, weight, scale, ENDS, **options)
    assert_close(result, (by_owner(rows, weight.mT) * scale[OWNERS] * factors[:, None]).half())


def test_swiglu_between_groups_of_int8():
    x, weight, scale, token = codes(10, 20), codes(4, 20, 8), scales(4, 8), scales(10) * 8
    function = torch_npu.npu_grouped_matmul_swiglu_quant_v2
    results = on_npu(function, x, [weight], [scale], token, COUNTS, group_list_type=1)
    gate, up = (by_owner(x, weight) * scale[OWNERS] * token[:, None]).float().chunk(2, 1)
    assert_close(results, quantized(silu(gate) * up))
