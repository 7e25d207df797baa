"""The rows of expert routing, grouped matmuls and products of int8."""

import itertools
from functools import partial
from typing import Any

import torch
from row import Function, adapted, formula, row
from torch import Tensor
from torch.nn.functional import silu
from torch.testing._internal.opinfo.core import SampleInput

EXPERTS = 5


def choices(t: Function, tokens: int, k: int) -> Tensor:
    return t(tokens, EXPERTS).argsort(-1)[:, :k].int()


def codes(t: Function, *shape: int) -> Tensor:
    return (50 * t(*shape)).clamp(-128, 127).char()


def scales(t: Function, *shape: int) -> Tensor:
    """Powers of two, so that every way of multiplying by them rounds alike."""
    return 2 ** (t(*shape).float().round() - 8)


def gated(x: Tensor, finished: Tensor | None, k: int) -> Any:
    weights, experts = x.softmax(-1).sort(descending=True, stable=True)
    if finished is not None:
        experts[finished] = x.shape[-1]
    rows = x.shape[:-1].numel()
    numbers = torch.arange(rows * k).view(k, rows).T.reshape(*x.shape[:-1], k)
    return weights[..., :k], experts[..., :k].int(), numbers.int()


row(
    "moe_gating_topk_softmax",
    formula(gated, lambda t: [(t(7, 9), t(7) > 0, 3), (t(2, 3, 40), None, 2)]),
)


def routed(x: Tensor, experts: Tensor, options: dict[str, Any]) -> Any:
    """The rows, each choice's row or each row's choice, and the counts."""
    first, end = options.get("expert_range", (0, EXPERTS))
    flat, capacity = experts.flatten().tolist(), options.get("capacity")
    groups = [[i for i, e in enumerate(flat) if e == expert] for expert in range(first, end)]
    if capacity:
        order = [i for group in groups for i in (group + [-1] * capacity)[:capacity]]
    else:
        order = (list(itertools.chain(*groups)) + [-1] * len(flat))[: len(flat)]
    places = [order.index(i) if i in order else -1 for i in range(len(flat))]
    tokens = torch.tensor(order[: options.get("most_rows")], dtype=torch.long) // experts.shape[1]
    rows = torch.cat([x, x.new_zeros(1, x.shape[1])])[tokens]
    counts = torch.tensor([len(group) for group in groups])
    pairs = [[first + i, len(group)] for i, group in enumerate(groups) if group]
    tallies = [counts.cumsum(0), counts, torch.tensor((pairs + [[0, 0]] * EXPERTS)[:EXPERTS])]
    return (
        rows.view(EXPERTS, capacity, -1) if capacity else rows,
        torch.tensor(order if options.get("place_mode") else places, dtype=torch.int),
        tallies[options["count_mode"]],
    )


def routings(*options: dict[str, Any]) -> Function:
    return lambda t: [(t(7, 6), choices(t, 7, 2), each) for each in options]


@adapted(
    "moe_init_routing_v2",
    formula(routed, routings({"count_mode": 0}, {"count_mode": 1, "most_rows": 9})),
)
def _(f: Function, x: Tensor, experts: Tensor, options: dict[str, Any]) -> Any:
    return f(x, experts, EXPERTS, **options | {"count_mode": options["count_mode"] + 1})


@adapted(
    "moe_init_routing_v3",
    formula(
        routed,
        routings(
            {"count_mode": 0, "most_rows": 9},
            {"count_mode": 1, "expert_range": (1, 4), "place_mode": 1},
            {"count_mode": 2, "expert_range": (2, 5)},
            {"count_mode": 1, "pad_mode": 1, "capacity": 3},
        ),
    ),
)
def _(f: Function, x: Tensor, experts: Tensor, options: dict[str, Any]) -> Any:
    return f(x, experts, EXPERTS, return_counts=True, **options)


def permuted(x: Tensor, experts: Tensor, rows: int) -> Any:
    order = experts.flatten().argsort(stable=True)
    return x[order[:rows] // experts.shape[1:].numel()], order.argsort().int()


row(
    "moe_token_permute",
    formula(
        permuted,
        lambda t: [(t(7, 6), choices(t, 7, 3), 21), (t(7, 6), choices(t, 7, 1)[:, 0].long(), 4)],
    ),
    empty=SampleInput(torch.ones(0, 3), args=(torch.ones(0, 2).int(), 0)),
)


def unpermuted(rows: Tensor, places: Tensor, probs: Tensor | None) -> Tensor:
    """Rounded once."""
    taken = torch.cat([rows, rows.new_zeros(len(places), rows.shape[1])]).double()[places]
    if probs is not None:
        taken = (taken.unflatten(0, probs.shape) * probs.double()[..., None]).sum(1)
    return taken.to(rows.dtype)


def unpermutings(t: Function) -> list[tuple[Any, ...]]:
    places = t(12).argsort().int()
    return [(t(12, 5), places, t(4, 3)), (t(12, 5), places, None), (t(9, 5), places, t(6, 2))]


def summed(grad: Tensor, places: Tensor, k: int) -> Tensor:
    return unpermuted(grad, places, torch.ones(len(places) // k, k))


def unpermute_gradients(rows: Tensor, places: Tensor, probs: Tensor | None, grad: Tensor) -> Any:
    inputs = [x.detach().double().requires_grad_() for x in (rows, probs) if x is not None]
    result = unpermuted(inputs[0], places, None if probs is None else inputs[1])
    return [x.to(rows.dtype) for x in torch.autograd.grad(result, inputs, grad.double())]


NO_PLACES = torch.ones(0).int()
row("moe_token_unpermute", formula(unpermuted, unpermutings))
row(
    "moe_token_permute_grad",
    formula(summed, lambda t: [(rows, places, 3) for rows, places, _ in unpermutings(t)]),
)


@adapted(
    "moe_token_unpermute_grad",
    formula(
        unpermute_gradients,
        lambda t: [(*each, t(*unpermuted(*each).shape)) for each in unpermutings(t)],
    ),
    empty=SampleInput(torch.ones(0, 3), args=(NO_PLACES, torch.ones(0, 2), torch.ones(0, 3))),
)
def _(f: Function, rows: Tensor, places: Tensor, probs: Tensor | None, grad: Tensor) -> Any:
    return f(rows, grad=grad, places=places, probs=probs, return_grad_probs=probs is not None)


def by_groups(x: Tensor, ends: Any, product: Function) -> Tensor:
    """Joins product(rows, group) of each group, in float64, with zeros for any later rows."""
    *groups, rest = x.double().tensor_split(torch.as_tensor(ends).tolist())
    results = [product(rows, group) for group, rows in enumerate(groups)]
    return torch.cat([*results, rest.new_zeros(len(rest), results[0].shape[1])])


def grouped(x: Tensor, weight: Any, bias: Any, ends: Any) -> Tensor:
    def product(rows: Tensor, group: int) -> Tensor:
        return rows @ weight[group].double() + (0 if bias is None else bias[group].double())

    return by_groups(x, ends, product).to(x.dtype)


def members(x: Any) -> Any:
    return [x] if isinstance(x, Tensor) else x


def groupings(ends: Any, t: Function) -> list[tuple[Any, ...]]:
    return [
        (t(11, 6), t(3, 6, 5), None, ends),
        (t(11, 6), t(3, 5, 6).mT, t(3, 5), ends),
        (t(11, 6), [t(6, 5) for _ in range(3)], [t(5) for _ in range(3)], ends),
    ]


def in_groups(f: Function, x: Tensor, weight: Any, bias: Any, ends: Any) -> Any:
    return f([x], members(weight), members(bias), group_list=ends)[0]


def no_rows(*rest: Any) -> SampleInput:
    return SampleInput(torch.ones(0, 2), args=(torch.ones(1, 2, 3), None, *rest))


ENDS = torch.tensor([4, 4, 9])
row(
    "grouped_matmul",
    formula(grouped, partial(groupings, [4, 4, 11])),
    ours=in_groups,
    empty=no_rows([0]),
)
row(
    "grouped_matmul_v4",
    formula(grouped, partial(groupings, ENDS)),
    ours=in_groups,
    empty=no_rows(torch.tensor([0])),
)


def along_depth(x: Tensor, y: Tensor, lengths: Tensor) -> Tensor:
    pairs = zip(
        x.double().split(lengths.tolist(), 1), y.double().split(lengths.tolist()), strict=True
    )
    return torch.stack([a @ b for a, b in pairs]).to(x.dtype)


@adapted(
    "grouped_matmul_v5",
    formula(along_depth, lambda t: [(t(11, 6).T, t(11, 5), torch.tensor([4, 0, 7]))]),
)
def _(f: Function, x: Tensor, y: Tensor, lengths: Tensor) -> Any:
    return f([x], [y], group_list=lengths, group_axis=2, group_list_form=1)[0]


def scaled_product(a: Tensor, b: Tensor, scale: Tensor, row_scale: Tensor, bias: Tensor) -> Tensor:
    sums = a.double() @ b.double()
    factors = scale.double() * row_scale.double()[:, None]
    result = sums * factors + bias if bias.is_floating_point() else (sums + bias) * factors
    return result.to(scale.dtype)


def int8_products(t: Function) -> list[tuple[Any, ...]]:
    terms = (t(5), scales(t, 3))
    return [
        (codes(t, 3, 20), codes(t, 5, 20).T, *terms, codes(t, 5).int()),
        (codes(t, 2, 3, 20), codes(t, 2, 20, 5), *terms, t(2, 1, 5)),
        (codes(t, 2, 1, 3, 20), codes(t, 4, 20, 5), *terms, t(5)),
    ]


@adapted("quant_matmul_v5", formula(scaled_product, int8_products))
def _(f: Function, a: Tensor, b: Tensor, scale: Tensor, row_scale: Tensor, bias: Tensor) -> Any:
    return f(a, b, scale, row_scale=row_scale, bias=bias)


def packed(scale: Tensor, offset: Tensor) -> Tensor:
    whole = offset.round().clamp(-256, 255).long()
    return scale.float().view(torch.int).long() & 0xFFFFE000 | whole % 512 << 37 | 1 << 46


row("trans_quant_param_v2", formula(packed, lambda t: [(t(9), 200 * t(9))]))


def quantized(x: Tensor) -> tuple[Tensor, Tensor]:
    scale = x.float().abs().amax(1, keepdim=True) / 127
    return (x.float() / scale).nan_to_num().round().char(), scale


def through_int8(x: Tensor, weight: Tensor, scale: Tensor, ends: Tensor) -> Tensor:
    rows, row_scale = quantized(x)
    sums = by_groups(rows, ends, lambda rows, i: rows @ weight[i].double().T * scale[i])
    return (sums * row_scale).to(x.dtype)


row(
    "quant_grouped_matmul_dequant",
    formula(through_int8, lambda t: [(t(11, 20), codes(t, 3, 5, 20), scales(t, 3, 5), ENDS)]),
    empty=SampleInput(
        torch.ones(0, 2), args=(torch.ones(1, 3, 2).char(), torch.ones(1, 3), torch.tensor([0]))
    ),
)


def gated_int8(x: Tensor, weight: Tensor, scale: Tensor, row_scale: Tensor, ends: Tensor) -> Any:
    sums = by_groups(x, ends, lambda rows, i: rows @ weight[i].double() * scale[i])
    gate, up = (sums * row_scale[:, None]).chunk(2, 1)
    rows, factors = quantized(silu(gate) * up)
    return rows, factors[:, 0]


@adapted(
    "grouped_matmul_swiglu_quant_v2",
    formula(
        gated_int8, lambda t: [(codes(t, 11, 20), codes(t, 3, 20, 8), t(3, 8), scales(t, 11), ENDS)]
    ),
    empty=SampleInput(
        torch.ones(0, 2).char(),
        args=(torch.ones(1, 2, 4).char(), torch.ones(1, 4), torch.ones(0), torch.tensor([0])),
    ),
)
def _(f: Function, x: Tensor, weight: Tensor, scale: Tensor, *rest: Tensor) -> Any:
    return f(x, [weight], [scale], *rest)
