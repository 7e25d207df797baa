"""A language model's attention and products, at sizes for a GPU. A CPU gets small ones."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import torch
from driver import Call, Double, Nibbles, TensorList
from torch import Tensor
from torch.nn import functional
from workloads import INEXACT, KEEP_DTYPE, Case, Operand, Shape, Tensors, Workload

HEADS_PER_KV_HEAD = 4
NO_WINDOW = 2**31 - 1
CAUSAL = 2  # As a sparseMode.
COPIES_OF_STATISTIC = 8

# What ggml passes.
GGML_MATH_MODE = 2
GGML_PROMPT_PRECISION = 2
GGML_NO_WINDOW = 65535
GGML_GROUP_SIZE = 32

# Tensor cores truncate as they add. Rows rounded to 16 bits would still be far outside this.
TENSOR_CORE_SUMS = 10 * INEXACT
ROUNDED_TO_FLOAT16 = 5e-3

attend = partial(functional.scaled_dot_product_attention, enable_gqa=True)


def kv_heads(x: Operand) -> Operand:
    batch, heads, tokens, size = x.shape
    return x.shaped(batch, heads // HEADS_PER_KV_HEAD, tokens, size)


def score_scale(x: Tensor) -> Double:
    return Double(x.shape[-1] ** -0.5)


def inference_call(tensors: Tensors, bias: Tensor | None, layout: bytes, precision: int) -> Call:
    q, k, v, out = tensors
    axis = layout.index(b"N")
    operands = q, TensorList([k]), TensorList([v]), bias, *[None] * 20
    heads = q.shape[axis], score_scale(q), GGML_NO_WINDOW, GGML_NO_WINDOW, layout, k.shape[axis]
    modes = 0, precision, 0, 0, False, 0, 0
    return "aclnnFusedInferAttentionScoreV2", *operands, *heads, *modes, out, None


def decoding(x: Operand) -> Case:
    """One query for each sequence of the shape's."""
    batch, heads, _, size = x.shape
    query = x.shaped(batch, heads, 1, size)
    return Case(
        [query, kv_heads(x), kv_heads(x)],
        [query],
        lambda *tensors: [inference_call(tensors, None, b"BNSD", 0)],
        lambda q, k, v, _: attend(q, k, v),
        tolerance=INEXACT,
    )


def ggml_prompt(x: Operand) -> Case:
    """An eighth as many queries as keys, with tokens outside heads and the mask as a bias."""
    batch, heads, keys, size = x.shape
    query = x.shaped(batch, keys // 8, heads, size)
    kv = x.shaped(batch, keys, heads // HEADS_PER_KV_HEAD, size)

    def eager(q: Tensor, k: Tensor, v: Tensor, bias: Tensor, _: Tensor) -> Tensor:
        return attend(*(tensor.transpose(1, 2) for tensor in (q, k, v)), bias).transpose(1, 2)

    return Case(
        [query, kv, kv, x.shaped(1, 1, keys // 8, keys)],
        [query],
        lambda q, k, v, bias, y: [
            inference_call((q, k, v, y), bias, b"BSND", GGML_PROMPT_PRECISION)
        ],
        eager,
        tolerance=INEXACT,
        flops=4 * math.prod(query.shape) * keys,
    )


def causal_settings(q: Tensor) -> Call:
    return score_scale(q), Double(1), NO_WINDOW, NO_WINDOW, q.shape[1], b"BNSD", 0, CAUSAL


def causal_call(q: Tensor, k: Tensor, v: Tensor, out: Tensor, *statistics: Tensor) -> Call:
    settings = causal_settings(q)
    return "aclnnFlashAttentionScore", q, k, v, *[None] * 5, *settings, *statistics, None, out


def evened(results: Tensors) -> Tensors:
    """Token t's values shrink as the root of t, so the first would decide the whole check."""
    tokens = torch.arange(1, results[0].shape[2] + 1, device=results[0].device)
    return [(x * tokens.sqrt()[:, None]).to(x.dtype) for x in results]


def prompt(x: Operand) -> Case:
    statistic = Operand((*x.shape[:3], COPIES_OF_STATISTIC), torch.float32)
    return Case(
        [x, kv_heads(x), kv_heads(x)],
        [x, statistic, statistic],
        lambda *tensors: [causal_call(*tensors)],
        lambda q, k, v, *_: attend(q, k, v, is_causal=True),
        tolerance=INEXACT,
        essence=lambda _q, _k, _v, *results: evened(results[:1]),
        flops=2 * math.prod(x.shape) * x.shape[2],
    )


def training(x: Operand) -> Case:
    """The prompt, and its three gradients."""

    def calls(q: Tensor, k: Tensor, v: Tensor, slope: Tensor, *outputs: Tensor) -> list[Call]:
        gradients, (out, *statistics) = outputs[:3], outputs[3:]
        operands = q, k, v, slope, *[None] * 4, *statistics, None, out, None
        return [
            causal_call(q, k, v, out, *statistics),
            ("aclnnFlashAttentionScoreGrad", *operands, *causal_settings(q), *gradients, None),
        ]

    def eager(q: Tensor, k: Tensor, v: Tensor, slope: Tensor, *_: Tensor) -> Tensors:
        leaves = [tensor.detach().requires_grad_() for tensor in (q, k, v)]
        with torch.enable_grad():
            out = attend(*leaves, is_causal=True)
        return *torch.autograd.grad(out, leaves, slope), out.detach()

    forward = prompt(x)
    return Case(
        [*forward.inputs, x],
        forward.inputs + forward.outputs,
        calls,
        eager,
        tolerance=INEXACT,
        essence=lambda _q, _k, _v, _slope, *results: evened(results[:4]),
        flops=forward.flops * 7 // 2,
    )


def layer(x: Operand, weights: list[Operand]) -> Callable[..., Case]:
    """Starts the case of a shape (rows, depth, columns). Few rows are bound by their bytes."""
    rows, depth, columns = x.shape
    flops = 2 * rows * depth * columns if rows > 16 else 0
    return partial(Case, [x.shaped(rows, depth), *weights], [x.shaped(rows, columns)], flops=flops)


def linear(dtype: torch.dtype, x: Operand) -> Case:
    """With weights of `dtype`. PyTorch must first give both factors one."""
    _, depth, columns = x.shape
    mode = KEEP_DTYPE if x.dtype == dtype else GGML_MATH_MODE
    common = torch.float16 if dtype == torch.float16 else x.dtype
    return layer(x, [Operand((columns, depth), dtype)])(
        lambda a, w, y: [("aclnnMm", a, w.t(), y, mode)],
        lambda a, w, y: torch.mm(a.to(common), w.to(common).t()).to(y.dtype),
        tolerance=ROUNDED_TO_FLOAT16 if dtype == torch.float16 else TENSOR_CORE_SUMS,
    )


def quantized(bits: int, x: Operand) -> Case:
    """In ggml's layout. PyTorch multiplies by weights that were dequantised beforehand."""
    _, depth, columns = x.shape

    @cache
    def dequantized(codes: Tensor, scales: Tensor) -> Tensor:
        if bits == 4:
            codes = torch.stack((codes << 4 >> 4, codes >> 4), -1)
        return (codes.view(columns, -1, GGML_GROUP_SIZE) * scales[..., None]).view(columns, depth)

    def calls(a: Tensor, codes: Tensor, scales: Tensor, y: Tensor) -> list[Call]:
        weight = Nibbles(codes) if bits == 4 else codes.t()
        absent = [None] * 4
        return [
            ("aclnnWeightQuantBatchMatmulV2", a, weight, scales.t(), *absent, GGML_GROUP_SIZE, y)
        ]

    packed = Operand((columns, depth * bits // 8), torch.int8)
    return layer(x, [packed, x.shaped(columns, depth // GGML_GROUP_SIZE)])(
        calls,
        lambda a, codes, scales, y: torch.mm(a, dequantized(codes, scales).t(), out=y),
        tolerance=INEXACT,
    )


def layers(
    name: str, make: Callable[[Operand], Case], dtype: torch.dtype, rows: Shape
) -> dict[str, Workload]:
    # For a few rows, even 4-bit weights must be too large for a GPU's cache.
    return {
        f"{name}_{count}": Workload(
            make, (count, 4096, 14336) if count > 16 else (count, 8192, 28672), dtype=dtype
        )
        for count in rows
    }


HEADS = (1, 32, 4096, 128)

ON_A_GPU = {
    "attention_prompt": Workload(prompt, HEADS, dtype=torch.float16),
    "attention_ggml_prompt": Workload(ggml_prompt, HEADS, dtype=torch.float16),
    "attention_decoding": Workload(decoding, (16, *HEADS[1:]), dtype=torch.bfloat16),
    "attention_training": Workload(training, HEADS, dtype=torch.float16),
    **layers("linear_bf16", partial(linear, torch.bfloat16), torch.bfloat16, (1, 2048)),
    **layers("mixed_bf16", partial(linear, torch.bfloat16), torch.float32, (1, 8, 512)),
    **layers("mixed_fp16", partial(linear, torch.float16), torch.float32, (8, 512)),
    **layers("int4", partial(quantized, 4), torch.float16, (1, 8, 64, 512)),
    **layers("int8", partial(quantized, 8), torch.float16, (1, 512)),
}


def for_a_cpu(workload: Workload) -> Workload:
    first, *rest = workload.shape
    small = (min(first, 2), 8, 256, 64) if len(rest) == len(HEADS[1:]) else (first, 512, 256)
    return replace(workload, shape=small)


LANGUAGE_WORKLOADS = {
    "cuda": ON_A_GPU,
    "cpu": {name: for_a_cpu(workload) for name, workload in ON_A_GPU.items()},
}
