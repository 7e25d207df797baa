"""The rows of the operators that serve language models."""

from functools import partial
from typing import Any

import serving_formulas as plain
import torch
from row import Function, adapted, copy_of, formula, row
from torch import Tensor
from torch.testing._internal.opinfo.core import SampleInput

MODES = ("half", "interleave", "quarter")


def ints(*values: Any) -> Tensor:
    return torch.tensor(values, dtype=torch.int32)


def rotary_samples(t: Function) -> list[tuple[Any, ...]]:
    tables = [(1, 5, 1, 8), (2, 5, 3, 8), (5, 1, 8), (2, 1, 1, 1)]
    return [(t(2, 5, 3, 8), t(shape), t(shape), mode) for mode, shape in enumerate(tables)]


row(
    "rotary_position_embedding_v2",
    formula(
        plain.rotary, lambda t: [*rotary_samples(t), (t(5, 3, 8), t(5, 1, 8), t(8), 0, t(8, 8))]
    ),
)
row(
    "interleave_rope",
    formula(
        lambda *args: plain.rotary(*args, 3),
        lambda t: [(t(2, 3, 5, 8), t(2, 1, length, 8), t(2, 1, length, 8)) for length in (1, 5)],
    ),
)
row(
    "rotary_position_embedding_grad",
    formula(
        plain.rotary_gradients,
        lambda t: [(t(x.shape), cos, sin, x, mode) for x, cos, sin, mode in rotary_samples(t)],
    ),
    ours=lambda f, *args: f(*args, return_dcos=True, return_dsin=True),
)


def in_place_rotary(name: str, *modes: tuple[str, ...]) -> None:
    def theirs(
        query: Tensor, key: Tensor, cos: Tensor, sin: Tensor, _: int, mode: str = "half"
    ) -> Any:
        return [plain.rotary(x, cos, sin, MODES.index(mode)) for x in (query, key)]

    def samples(t: Function) -> list[tuple[Any, ...]]:
        layouts = [
            (t(2, 5, 4, 8), t(2, 5, 2, 8), t(2, 5, 1, 8), t(2, 5, 1, 8), 1),
            (t(2, 4, 5, 8), t(2, 1, 5, 8), t(1, 1, 5, 8), t(1, 1, 5, 8), 3),
            (t(5, 4, 8), t(5, 4, 8), t(5, 1, 8), t(5, 1, 8), 4),
        ]
        return [(*layout, *mode) for layout in layouts for mode in modes]

    row(
        name,
        formula(theirs, samples),
        ours=lambda f, query, key, *rest: f(query, copy_of(key), *rest),
        updates=2,
    )


in_place_rotary("apply_rotary_pos_emb_", ())
in_place_rotary("apply_rotary_pos_emb_v2_", *((mode,) for mode in MODES))


def cached_rotary(name: str, *cache_modes: tuple[int, ...]) -> None:
    def ours(f: Function, *args: Any) -> Any:
        return f(*args[:6], *args[7:], is_neox=args[6])

    def samples(t: Function) -> list[tuple[Any, ...]]:
        three = ints([3, 0, 8, 8, 1], [1, 2, 3, 4, 5], [7, 6, 5, 0, 2])
        return [
            (positions, t(5, 48), t(5, 16), t(9, width), sections, 16, is_neox, *mode)
            for positions, width, sections in [
                (three[0].long(), 16, [0, 0, 0]),
                (three[1], 8, [0, 0, 0]),
                (three, 16, [4, 2, 2]),
            ]
            for is_neox in (True, False)
            for mode in cache_modes
        ]

    row(name, formula(plain.cached_rotary, samples), ours=ours)


cached_rotary("rope_with_sin_cos_cache", ())
cached_rotary("rope_with_sin_cos_cache_v2", (0,), (1,))


def adamw_samples(t: Function) -> list[tuple[Any, ...]]:
    settings = [t(1).fill_(n) for n in (0.5, 0.75, 0.125, 0.25, 0.875, 0.9375, 2**-12)]
    state = (t(3, 7), t(3, 7), t(3, 7).abs(), *settings, t(3, 7))
    return [(*state, None, False), (*state, t(3, 7).abs(), True)]


@adapted("apply_adamw_", formula(plain.adamw, adamw_samples), updates=3)
def _(f: Function, param: Tensor, m: Tensor, v: Tensor, *rest: Any) -> Any:
    *tensors, largest, maximize = rest
    flags = {"amsgrad": largest is not None, "maximize": maximize}
    return f(param, copy_of(m), copy_of(v), *tensors, largest, **flags)


def sampling_samples(t: Function) -> list[tuple[Any, ...]]:
    p, k = t(4).copy_(torch.tensor([0.83, 0.37, 0, 1])), ints(5, 37, 9, 1)
    with_ties = (2 * t(4, 37)).round()
    return [(x, *each) for x in (t(4, 37), with_ties) for each in [(p, k), (p, None), (None, k)]]


row("top_k_top_p", formula(plain.top_k_top_p, sampling_samples))
row(
    "clipped_swiglu",
    formula(
        plain.clipped_swiglu,
        lambda t: [
            (t(3, 4, 10), groups, dim, 1.702, 0.75, 1.25, interleaved)
            for groups, dim in [(None, -1), (ints(2, 5).long(), 2), (ints(1, 1).long(), 1)]
            for interleaved in (True, False)
        ],
    ),
    ours=lambda f, *args: f(*args[:-1], interleaved=args[-1]),
)


def caches(t: Function) -> list[tuple[Tensor, Tensor, str]]:
    """Five blocks of three slots, for keys of [2, 8] and values of [2, 4]."""
    return [
        (t(5, 3, 2, 8), t(5, 3, 2, 4), "Norm"),
        (t(5, 2, 3, 2, 8)[:, 1], t(5, 2, 3, 4).transpose(1, 2), "Norm"),
        (t(5, 8, 2, 3).permute(0, 3, 2, 1), t(5, 25)[:, 1:].unflatten(1, (3, 2, 4)), "Norm"),
        (t(5, 4, 3, 4), t(5, 2, 3, 4), "PA_NZ"),
    ]


def scattered(keys: Tensor, values: Tensor, key: Tensor, value: Tensor, *rest: Any) -> Any:
    return plain.scattered(key, keys, *rest), plain.scattered(value, values, *rest)


@adapted(
    "scatter_pa_kv_cache_",
    formula(
        scattered,
        lambda t: [
            (keys, values, t(6, 2, 8), t(6, 2, 4), slots, mode)
            for keys, values, mode in caches(t)
            for slots in (ints(14, -1, 0, 7, 3, -1), ints(-1, 4, 5, 6, 4, -7).long())
        ],
    ),
    empty=SampleInput(*[torch.ones(5, 3, 2, 4)] * 2, *[torch.ones(0, 2, 4)] * 2, ints(), "Norm"),
    updates=5,
)
def _(f: Function, keys: Tensor, values: Tensor, key: Tensor, value: Tensor, *rest: Any) -> Any:
    return f(key, copy_of(keys), rest[0], value, copy_of(values), rest[1])[1::3]


def gathered(key: Tensor, value: Tensor, keys: Tensor, values: Tensor, *rest: Any) -> Any:
    pairs = [(keys, key), (values, value)]
    return [plain.gathered(cache, *rest[:2], out, *rest[2:]) for cache, out in pairs]


def gather_samples(t: Function) -> list[tuple[Any, ...]]:
    tables = ints([4, 0, 2], [-1, -1, -1], [1, -1, 3])
    return [
        (t(count, 2, 8), t(count, 2, 4), keys, values, tables, lengths, offsets, mode, cumulative)
        for keys, values, mode in caches(t)
        for count, lengths, offsets, cumulative in [
            (13, ints(4, 0, 7), None, False),
            (7, ints(2, 7, 7, 11), ints(4, 0, 3), True),
        ]
    ]


@adapted("gather_pa_kv_cache_", formula(gathered, gather_samples), updates=6)
def _(f: Function, key: Tensor, value: Tensor, *rest: Any) -> Any:
    return f(*rest[:4], copy_of(key), copy_of(value), *rest[4:6], is_cumulative=rest[6])[4:]


row(
    "quantize",
    formula(
        plain.quantize,
        lambda t: [
            (t(5, 3, 4), t(3) / 50, ints(3, -100, 127), torch.int8, 1),
            (t(5, 3, 4), t(1, 1, 4) / 50, 100 * t(4), torch.uint8, -1),
            (t(9), t(1).float().abs() * 2**-32, None, torch.int32, 0),
        ],
    ),
)


def factor_samples(t: Function) -> list[tuple[Any, ...]]:
    return [
        (t(5, 3, 16), 90 * t(16), t(16), torch.int8),
        (t(5, 3, 16), 9 * t(1), None, torch.int32),
    ]


row("ascend_quant", formula(plain.ascend_quant, factor_samples))
row(
    "ascend_quant_v3",
    formula(
        plain.ascend_quant,
        lambda t: [*factor_samples(t), (t(5, 3, 16), 90 * t(3, 1)[None], t(3), torch.int8, -2)],
    ),
)
row(
    "dynamic_quant",
    formula(
        plain.dynamic_quant,
        lambda t: [(t(5, 3, 40), t(40)), (t(3, 8) * torch.tensor([[1], [0], [9]]), None)],
    ),
)


def range_samples(t: Function, *modes: tuple[str, ...]) -> list[tuple[Any, ...]]:
    smooths = {
        (): [(t(16), None), (t(3, 16), ints(4, 4, 15))],
        ("pertoken",): [(t(3, 16), ints(4, 4, 15))],
        ("perchannel",): [(t(3), None)],
    }
    return [
        (t(5, 3, 16), *smooth, dtype, symmetric, *mode)
        for mode in modes
        for smooth in [(None, None), *smooths.get(mode, [])]
        for dtype in (torch.int8, torch.int32)
        for symmetric in (True, False)
    ]


row(
    "dynamic_quant_v2",
    formula(plain.dynamic_quant, lambda t: range_samples(t, ())),
    ours=lambda f, *args: f(*args[:4], return_offset=not args[4]),
)
for version in ("v3", "v4"):
    row(
        f"dynamic_quant_{version}",
        formula(
            plain.dynamic_quant,
            lambda t: range_samples(t, ("pertoken",), ("perchannel",), ("pertensor",)),
        ),
        ours=lambda f, *a: f(*a[:4], a[5], is_symmetric=a[4], return_offset=not a[4]),
        empty=SampleInput(torch.ones(0, 8), None, None, torch.int8, True, "pertoken"),
    )


def latent_samples(t: Function, *, has_v: bool) -> list[tuple[Any, ...]]:
    by_token, by_block = ints(7, 2, -1, 0, 3, 4), ints(6, 0, -1, 2)
    indices = {"Norm": ints([3, 0, 1], [2, -1, 3]), "PA": by_token, "PA_BNSD": by_token}
    indices |= {"PA_NZ": by_token, "PA_BLK_BNSD": by_block, "PA_BLK_NZ": by_block}

    def sample(mode: str, *, is_int8: bool) -> tuple[Any, ...]:
        sizes = (64, 32) if has_v else (32, 64)
        caches = [t(2, 1, 4, size) if mode == "Norm" else t(4, 2, 1, size) for size in sizes]
        caches = [cache.to(torch.int8) if is_int8 else cache for cache in caches]
        scales = [40 * t(size).float() if is_int8 else None for size in sizes]
        kv, v = (t(2, 1, 3, 64), t(2, 1, 3, 32)) if has_v else (t(2, 1, 3, 96), None)
        tables = t(2, 1, 3, 32), t(2, 1, 3, 32)
        return kv, t(64), *tables, indices[mode].long(), *caches, scales, v, mode

    return [sample(mode, is_int8=is_int8) for mode in indices for is_int8 in (False, True)]


def fill_latent_caches(f: Function, *args: Any, **outputs: bool) -> Any:
    *inputs, keys, latents, scales, v, mode = args
    given = {"cache_mode": mode, **outputs} | ({} if v is None else {"v": v})
    return f(*inputs, copy_of(keys), copy_of(latents), *scales, **given)


def latent_rows(name: str, *, has_v: bool) -> None:
    samples = partial(latent_samples, has_v=has_v)
    kv, gamma, cos, sin, index, *rest = samples(torch.ones)[2]
    empty = SampleInput(
        kv[:0],
        gamma,
        cos[:0],
        sin[:0],
        index[:0],
        *rest[:3],
        kv[:0, ..., :32] if has_v else None,
        "PA",
    )
    row(
        name,
        formula(lambda *args: plain.latent_caches(*args)[:2], samples),
        label="caches",
        ours=lambda f, *args: fill_latent_caches(f, *args)[5:7],
        updates=7,
        empty=empty,
    )
    row(
        name,
        formula(lambda *args: plain.latent_caches(*args)[2:], lambda t: samples(t)[2:4]),
        label="outputs",
        ours=partial(fill_latent_caches, return_key=True, return_latent=True),
        empty=empty,
    )


latent_rows("kv_rms_norm_rope_cache_", has_v=False)
latent_rows("kv_rms_norm_rope_cache_v2_", has_v=True)
row(
    "transpose_batch_mat_mul",
    formula(
        plain.transposed_product,
        lambda t: [
            (t(5, 4, 7), t(4, 7, 6), [1, 0, 2], [0, 1, 2], 1),
            (t(4, 5, 7), t(4, 6, 7), [0, 1, 2], [0, 2, 1], 2),
        ],
    ),
    ours=lambda f, *args: f(*args[:4], splits=args[4]),
    empty=SampleInput(torch.ones(4, 0, 7), torch.ones(4, 7, 6), [0, 1, 2], [0, 1, 2], 1),
)


def delta_samples(t: Function) -> list[tuple[Any, ...]]:
    def sample(tokens: int, lengths: Tensor, *, decays: bool) -> tuple[Any, ...]:
        query, key = (torch.nn.functional.normalize(t(tokens, 2, 8), dim=-1) for _ in range(2))
        g = -t(tokens, 4).float().abs() / 8 if decays else None
        state = t(len(lengths), 4, 6, 8)
        return query, key, t(tokens, 4, 6), t(tokens, 4).sigmoid(), state, lengths, 0.25, g

    return [sample(200, ints(64, 0, 130, 1), decays=True), sample(9, ints(4, 5), decays=False)]


row(
    "chunk_gated_delta_rule",
    formula(plain.delta_rule, delta_samples),
    empty=SampleInput(
        *[torch.ones(0, 2, 8)] * 3, torch.ones(0, 2), torch.ones(1, 2, 8, 8), ints(0), 1, None
    ),
)


def indexer_samples(t: Function) -> list[tuple[Any, ...]]:
    padded = t(2, 4, 3, 8), t(2, 6, 1, 8), t(2, 4, 3)
    packed = t(8, 3, 8), t(11, 1, 8), t(8, 3)
    pages, tables = t(5, 3, 1, 8), ints([4, 0], [2, -1], [1, 3])
    return [
        (*padded, None, None, None),
        (*padded, ints(4, 2), ints(3, 5), None),
        (*packed, ints(3, 3, 7), ints(5, 6, 11), None),
        (padded[0], pages, padded[2], None, ints(6, 3), tables[:2]),
        (packed[0], pages, packed[2], ints(1, 4, 8), ints(5, 3, 6), tables),
    ]


def layout_of(x: Tensor) -> str:
    return "TND" if x.dim() == 3 else "BSND"


@adapted(
    "lightning_indexer",
    formula(
        plain.indexer,
        lambda t: [(*each, *rest) for each in indexer_samples(t) for rest in [(4, 3), (12, 0)]],
    ),
    empty=SampleInput(
        torch.ones(2, 0, 3, 8), torch.ones(2, 6, 1, 8), torch.ones(2, 0, 3), None, None, None, 4, 3
    ),
)
def _(f: Function, *args: Any) -> Any:
    layouts = layout_of(args[0]), layout_of(args[1]) if args[5] is None else "PA_BSND"
    return f(*args[:6], *layouts, *args[6:], return_values=True)


def indexer_gradient_samples(t: Function) -> list[tuple[Any, ...]]:
    chosen = [(each, plain.indexer(*each, 4, 3)[0]) for each in indexer_samples(t)[:3]]
    return [(*each[:2], t(at.shape), at, *each[2:5]) for each, at in chosen]


row(
    "lightning_indexer_grad",
    formula(plain.indexer_gradients, indexer_gradient_samples),
    ours=lambda f, *args: f(*args, layout_of(args[0])),
    empty=SampleInput(
        torch.ones(2, 0, 3, 8),
        torch.ones(2, 6, 1, 8),
        torch.ones(2, 0, 4),
        ints().reshape(2, 0, 4),
        torch.ones(2, 0, 3),
        None,
        None,
    ),
)


@adapted(
    "keyed_dropout_gen_mask",
    formula(
        lambda x, seed, offset: plain.dropout_mask(x.shape, 0.25, int(seed), int(offset) + 8),
        lambda t: [(t(3, 70), torch.tensor([2**40 + 5]), torch.tensor([12]))],
    ),
)
def _(f: Function, x: Tensor, seed: Tensor, offset: Tensor) -> Any:
    return f(x.shape, 0.25, seed, offset, 8).flatten()
