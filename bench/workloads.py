"""The workloads: each is some tensors, an operator's call on them, and the same in PyTorch."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

import torch
from driver import Argument

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Operand:
    shape: Shape
    dtype: torch.dtype = torch.float32
    fill: Callable[[Shape], torch.Tensor] = torch.randn


class Mode(Enum):
    BOTH_PHASES = auto()
    LAUNCH_ONLY = auto()
    # Both phases, on prefixes of one-dimensional operands, and no length twice.
    NEW_SHAPES = auto()


@dataclass(frozen=True)
class Workload:
    """`arguments` and `eager` take the inputs and then the outputs. `eager` returns its results."""

    inputs: list[Operand]
    outputs: list[Operand]  # Empty if the first input is updated in place.
    operator: str
    arguments: Callable[..., Sequence[Argument]]
    eager: Callable[..., torch.Tensor | tuple[torch.Tensor, ...]]
    # A fraction of each value plus the mean magnitude. Only a sum's order may differ.
    tolerance: float = 0
    mode: Mode = Mode.BOTH_PHASES


N = 4096
SQUARE = Operand((N, N))
IMAGES = Operand((32, 64, 56, 56))
PADDED_IMAGES = Operand((32, 64, 58, 58))
BORDER = (1, 1, 1, 1)
VOCABULARY = 50257


def indices(shape: Shape, limit: int) -> Operand:
    return Operand(shape, torch.int64, lambda shape: torch.randint(limit, shape))


def distinct_indices(count: int, limit: int) -> Operand:
    return Operand((count,), torch.int64, lambda _: torch.randperm(limit)[:count])


def half_true(shape: Shape) -> torch.Tensor:
    return (torch.randperm(math.prod(shape)) % 2 == 0).reshape(shape)


def distinct_in_rows(shape: Shape) -> torch.Tensor:
    """Normal values without ties, among which torch.topk may choose any."""
    quantiles = (torch.rand(shape).argsort().double() + 0.5) / shape[-1]
    return torch.special.ndtri(quantiles)


def add(length: int, mode: Mode = Mode.BOTH_PHASES) -> Workload:
    vector = Operand((length,))
    return Workload(
        [vector, vector],
        [vector],
        "aclnnAdd",
        lambda a, b, y: (a, b, 1.0, y),
        lambda a, b, y: torch.add(a, b, out=y),
        mode=mode,
    )


def cast(dtype: torch.dtype) -> Workload:
    return Workload(
        [SQUARE],
        [replace(SQUARE, dtype=dtype)],
        "aclnnCast",
        lambda a, y: (a, dtype, y),
        lambda a, y: y.copy_(a),
    )


def permute(x: Operand, dims: Shape) -> Workload:
    return Workload(
        [x],
        [replace(x, shape=tuple(x.shape[dim] for dim in dims))],
        "aclnnPermute",
        lambda a, y: (a, dims, y),
        lambda a, y: y.copy_(a.permute(dims)),
    )


def sort(shape: Shape) -> Workload:
    return Workload(
        [Operand(shape)],
        [Operand(shape), Operand(shape, torch.int64)],
        "aclnnSort",
        lambda a, y, z: (a, True, -1, False, y, z),
        lambda a, y, z: torch.sort(a, stable=True, dim=-1, out=(y, z)),
    )


def total(dims: Shape) -> Workload:
    return Workload(
        [SQUARE],
        [Operand((N,) * (2 - len(dims)))],
        "aclnnReduceSum",
        lambda a, y: (a, dims, False, torch.float32, y),
        lambda a, y: torch.sum(a, dims, out=y),
        tolerance=1e-5,
    )


WORKLOADS = {
    "add_16m": add(1 << 24),
    "add_mixed_t": Workload(
        [replace(SQUARE, dtype=torch.float16), SQUARE],
        [SQUARE],
        "aclnnAdd",
        lambda a, b, y: (a.t(), b, 2.0, y),
        lambda a, b, y: torch.add(a.t(), b, alpha=2, out=y),
    ),
    "transpose": permute(SQUARE, (1, 0)),
    "cast_bf16": cast(torch.bfloat16),
    "sum_last": total((1,)),
    "add_tiny": add(16),
    "add_tiny_launch": add(16, Mode.LAUNCH_ONLY),
    "add_tiny_new_shape": add(1024, Mode.NEW_SHAPES),
    "add_64k": add(1 << 16),
    "mul_bcast": Workload(
        [SQUARE, Operand((N,))],
        [SQUARE],
        "aclnnMul",
        lambda a, b, y: (a, b, y),
        lambda a, b, y: torch.mul(a, b, out=y),
    ),
    "cast_fp16": cast(torch.float16),
    "nhwc": permute(replace(IMAGES, dtype=torch.float16), (0, 2, 3, 1)),
    "slice": Workload(
        [SQUARE],
        [Operand((N, 3072))],
        "aclnnSlice",
        lambda a, y: (a, 1, 512, 3584, 1, y),
        lambda a, y: y.copy_(a[:, 512:3584]),
    ),
    "pad_reflect": Workload(
        [IMAGES],
        [PADDED_IMAGES],
        "aclnnReflectionPad2d",
        lambda a, y: (a, BORDER, y),
        lambda a, y: torch.ops.aten.reflection_pad2d.out(a, BORDER, out=y),
    ),
    "pad_const": Workload(
        [IMAGES],
        [PADDED_IMAGES],
        "aclnnConstantPadNd",
        lambda a, y: (a, BORDER, 0.0, y),
        # Its out= form is slower: that pads into a temporary, and copies.
        lambda a, _: torch.constant_pad_nd(a, BORDER),
    ),
    "embedding": Workload(
        [Operand((VOCABULARY, 768)), distinct_indices(8192, VOCABULARY)],
        [Operand((8192, 768))],
        "aclnnEmbedding",
        lambda table, ids, y: (table, ids, y),
        lambda table, ids, y: torch.index_select(table, 0, ids, out=y),
    ),
    "gather_last": Workload(
        [SQUARE, indices((N, 1024), N)],
        [Operand((N, 1024))],
        "aclnnGather",
        lambda a, index, y: (a, 1, index, y),
        lambda a, index, y: torch.gather(a, 1, index, out=y),
    ),
    "index_add": Workload(
        [Operand((N, 768)), indices((16384,), N), Operand((16384, 768))],
        [],
        "aclnnIndexAdd",
        lambda a, index, source: (a, 0, index, source, 1.0, a),
        lambda a, index, source: a.index_add_(0, index, source),
        tolerance=1e-5,
    ),
    "masked_scatter": Workload(
        [SQUARE, Operand((N, N), torch.bool, half_true), Operand((N * N // 2,))],
        [],
        "aclnnInplaceMaskedScatter",
        lambda a, mask, source: (a, mask, source),
        lambda a, mask, source: a.masked_scatter_(mask, source),
    ),
    "sort_4m": sort((1 << 22,)),
    "sort_rows": sort((N, 1024)),
    "topk": Workload(
        [Operand((32, VOCABULARY), fill=distinct_in_rows)],
        [Operand((32, 50)), Operand((32, 50), torch.int64)],
        "aclnnTopk",
        lambda a, y, z: (a, 50, -1, True, True, y, z),
        lambda a, y, z: torch.topk(a, 50, out=(y, z)),
    ),
    "sum_all": total((0, 1)),
    "sum_first": total((0,)),
    "softmax": Workload(
        [SQUARE],
        [SQUARE],
        "aclnnSoftmax",
        lambda a, y: (a, 1, y),
        lambda a, y: torch.softmax(a, 1, out=y),
        tolerance=1e-5,
    ),
}
