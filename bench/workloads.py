"""The workloads. Each makes, for any shape and dtype, tensors, opzero's calls and PyTorch's."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import partial
from typing import Any

import torch
from driver import Call, Double
from torch.nn import functional

Shape = tuple[int, ...]
Tensors = Sequence[torch.Tensor]
Spelling = Callable[..., Any]

EPSILON = 1e-6
GROUPS = 32
BORDER = (1, 1, 1, 1)
# Where a sum's order or a function's last bit may differ.
INEXACT = 1e-5
# The mathMode that keeps float32 operands as they are.
KEEP_DTYPE = 0


@dataclass(frozen=True)
class Operand:
    """Floats are standard normal, booleans half true, int64 uniform below `limit`, int8 any."""

    shape: Shape
    dtype: torch.dtype
    limit: int = 0
    distinct: bool = False
    # Its values decide the order or the places of the work.
    keys: bool = False
    channels_last: bool = False

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * int(self.dtype.itemsize)

    def shaped(self, *shape: int) -> "Operand":
        return replace(self, shape=shape)


@dataclass(frozen=True)
class Case:
    """`calls` and `eager` take the inputs and then the outputs. PyTorch's return their results."""

    inputs: list[Operand]
    outputs: list[Operand]  # Empty if the first input is updated in place.
    calls: Callable[..., Sequence[Call]]  # Several are merged.
    eager: Spelling
    compiled: Spelling | None = None  # What torch.compile gets. It takes only the inputs.
    also_eager: dict[str, Spelling] = field(default_factory=dict)
    # In float32, as a fraction of each value plus the mean magnitude.
    tolerance: float = 0
    # Takes the inputs and the results, and gives what all right results have in common.
    essence: Callable[..., Tensors] | None = None
    # The least bytes to read and to write, if not all of the inputs and of the outputs.
    traffic: tuple[int, int] | None = None
    flops: int = 0


class Timed(Enum):
    BOTH_PHASES = auto()
    LAUNCH_ONLY = auto()
    # Both phases, on prefixes of one-dimensional operands, and no length twice.
    NEW_SHAPES = auto()


@dataclass(frozen=True)
class Workload:
    make: Callable[[Operand], Case]
    shape: Shape
    # The least ratio wanted of the best peer's time to ours. The mean is over rows that have one.
    target: float | None = None
    dtype: torch.dtype = torch.float32
    timed: Timed = Timed.BOTH_PHASES

    def case(self) -> Case:
        return self.make(Operand(self.shape, self.dtype))


def indices(shape: Shape, limit: int) -> Operand:
    return Operand(shape, torch.int64, limit, keys=True)


def add(x: Operand) -> Case:
    return Case(
        [x, x],
        [x],
        lambda a, b, y: [("aclnnAdd", a, b, 1.0, y)],
        lambda a, b, y: torch.add(a, b, out=y),
    )


def add_mixed_t(x: Operand) -> Case:
    return Case(
        [Operand(x.shape[::-1], torch.float16), x],
        [replace(x, dtype=torch.float32)],
        lambda a, b, y: [("aclnnAdd", a.t(), b, 2.0, y)],
        lambda a, b, y: torch.add(a.t(), b, alpha=2, out=y),
        lambda a, b: torch.add(a.t(), b, alpha=2, out=torch.empty_like(b)),
    )


def mul_bcast(x: Operand) -> Case:
    return Case(
        [x, x.shaped(x.shape[-1])],
        [x],
        lambda a, b, y: [("aclnnMul", a, b, y)],
        lambda a, b, y: torch.mul(a, b, out=y),
    )


def cast(dtype: torch.dtype, x: Operand) -> Case:
    return Case(
        [x],
        [replace(x, dtype=dtype)],
        lambda a, y: [("aclnnCast", a, dtype, y)],
        lambda a, y: y.copy_(a),
        lambda a: a.to(dtype),
    )


def permute(dims: Shape, x: Operand) -> Case:
    return Case(
        [x],
        [x.shaped(*(x.shape[dim] for dim in dims))],
        lambda a, y: [("aclnnPermute", a, dims, y)],
        lambda a, y: y.copy_(a.permute(dims)),
        lambda a: a.permute(dims).contiguous(),
    )


def middle_columns(x: Operand) -> Case:
    rows, columns = x.shape
    begin, end = columns // 8, columns - columns // 8
    out = x.shaped(rows, end - begin)
    return Case(
        [x],
        [out],
        lambda a, y: [("aclnnSlice", a, 1, begin, end, 1, y)],
        lambda a, y: y.copy_(a[:, begin:end]),
        traffic=(out.bytes, out.bytes),
    )


def padded(x: Operand) -> Operand:
    return x.shaped(*x.shape[:2], x.shape[2] + 2, x.shape[3] + 2)


def pad_reflect(x: Operand) -> Case:
    return Case(
        [x],
        [padded(x)],
        lambda a, y: [("aclnnReflectionPad2d", a, BORDER, y)],
        lambda a, y: torch.ops.aten.reflection_pad2d.out(a, BORDER, out=y),
        lambda a: functional.pad(a, BORDER, "reflect"),
    )


def pad_const(x: Operand) -> Case:
    return Case(
        [x],
        [padded(x)],
        lambda a, y: [("aclnnConstantPadNd", a, BORDER, 0.0, y)],
        # Its out= form is slower: that pads into a temporary, and copies.
        lambda a, _: torch.constant_pad_nd(a, BORDER),
        lambda a: functional.pad(a, BORDER),
    )


def embedding(out: Operand) -> Case:
    count, width = out.shape
    vocabulary = count * 50257 // 8192
    ids = replace(indices((count,), vocabulary), distinct=True)
    return Case(
        [out.shaped(vocabulary, width), ids],
        [out],
        lambda table, ids, y: [("aclnnEmbedding", table, ids, y)],
        lambda table, ids, y: torch.index_select(table, 0, ids, out=y),
        traffic=(out.bytes + ids.bytes, out.bytes),
    )


def gather_last(x: Operand) -> Case:
    rows, columns = x.shape
    out = x.shaped(rows, columns // 4)
    return Case(
        [x, indices(out.shape, columns)],
        [out],
        lambda a, index, y: [("aclnnGather", a, 1, index, y)],
        lambda a, index, y: torch.gather(a, 1, index, out=y),
        lambda a, index: torch.gather(a, 1, index),
    )


def index_add(source: Operand) -> Case:
    count, width = source.shape
    return Case(
        [source.shaped(count // 4, width), indices((count,), count // 4), source],
        [],
        lambda a, index, rows: [("aclnnIndexAdd", a, 0, index, rows, 1.0, a)],
        lambda a, index, rows: a.index_add_(0, index, rows),
        also_eager={
            "scatter_add_": lambda a, index, rows: a.scatter_add_(
                0, index[:, None].expand_as(rows), rows
            )
        },
        tolerance=INEXACT,
    )


def scatter_add(x: Operand) -> Case:
    return Case(
        [x, indices(x.shape, x.shape[-1]), x],
        [],
        lambda a, index, source: [("aclnnScatterAdd", a, 1, index, source, a)],
        lambda a, index, source: a.scatter_add_(1, index, source),
        tolerance=INEXACT,
    )


def masked_scatter(x: Operand) -> Case:
    return Case(
        [x, replace(x, dtype=torch.bool), x.shaped(math.prod(x.shape) // 2)],
        [],
        lambda a, mask, source: [("aclnnInplaceMaskedScatter", a, mask, source)],
        lambda a, mask, source: a.masked_scatter_(mask, source),
    )


def sort(x: Operand) -> Case:
    return Case(
        [replace(x, keys=True)],
        [x, replace(x, dtype=torch.int64)],
        lambda a, y, z: [("aclnnSort", a, True, -1, False, y, z)],
        lambda a, y, z: torch.sort(a, stable=True, dim=-1, out=(y, z)),
    )


def topk(x: Operand) -> Case:
    k = min(50, x.shape[-1] // 4)
    out = x.shaped(x.shape[0], k)
    return Case(
        [replace(x, keys=True)],
        [out, replace(out, dtype=torch.int64)],
        lambda a, y, z: [("aclnnTopk", a, k, -1, True, True, y, z)],
        lambda a, y, z: torch.topk(a, k, out=(y, z)),
        # Among equal values any may be chosen, but none twice.
        essence=lambda a, y, z: (y, a.gather(1, z), z.sort().values.diff() == 0),
    )


def total(dims: Shape, x: Operand) -> Case:
    return Case(
        [x],
        [x.shaped(*(extent for dim, extent in enumerate(x.shape) if dim not in dims))],
        lambda a, y: [("aclnnReduceSum", a, dims, False, x.dtype, y)],
        lambda a, y: torch.sum(a, dims, out=y),
        lambda a: a.sum(dims),
        tolerance=INEXACT,
    )


def cumsum(x: Operand) -> Case:
    return Case(
        [x],
        [x],
        lambda a, y: [("aclnnCumsum", a, 1, x.dtype, y)],
        lambda a, y: torch.cumsum(a, 1, out=y),
        tolerance=INEXACT,
    )


def softmax(x: Operand) -> Case:
    return Case(
        [x],
        [x],
        lambda a, y: [("aclnnSoftmax", a, 1, y)],
        lambda a, y: torch.softmax(a, 1, out=y),
        lambda a: torch.softmax(a, 1),
        tolerance=INEXACT,
    )


def rmsnorm(x: Operand) -> Case:
    def spelled(a: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        h = a.float()
        scale = torch.rsqrt((h * h).mean(-1, keepdim=True) + EPSILON)
        return (h * scale * weight.float()).to(a.dtype)

    return Case(
        [x, x.shaped(x.shape[-1])],
        [x],
        lambda a, weight, y: [
            ("aclnnCast", a, torch.float32, "h"),
            ("aclnnMul", "h", "h", "square"),
            ("aclnnMean", "square", (1,), True, torch.float32, "mean"),
            ("aclnnAdds", "mean", EPSILON, 1.0, "shifted"),
            ("aclnnRsqrt", "shifted", "scale"),
            ("aclnnMul", "h", "scale", "normal"),
            ("aclnnMul", "normal", weight, "weighted"),
            ("aclnnCast", "weighted", x.dtype, y),
        ],
        lambda a, weight, _: spelled(a, weight),
        spelled,
        {"rms_norm": lambda a, weight, _: torch.rms_norm(a, weight.shape, weight, EPSILON)},
        tolerance=INEXACT,
    )


def gelu(x: Operand) -> Case:
    return Case(
        [x],
        [x],
        lambda a, y: [("aclnnGelu", a, y)],
        lambda a, y: torch.ops.aten.gelu.out(a, out=y),
        functional.gelu,
        tolerance=INEXACT,
    )


def layer_norm(x: Operand) -> Case:
    def spelled(a: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        return torch.layer_norm(a, row.shape, weight, bias, EPSILON)

    row = x.shaped(x.shape[-1])
    return Case(
        [x, row, row],
        [x],
        lambda a, weight, bias, y: [
            ("aclnnLayerNorm", a, row.shape, weight, bias, Double(EPSILON), y, None, None)
        ],
        lambda a, weight, bias, _: spelled(a, weight, bias),
        spelled,
        tolerance=INEXACT,
    )


def group_norm(x: Operand) -> Case:
    """One image in 32 groups, with a channel for each of the shape's columns."""

    def spelled(a: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        return torch.group_norm(a, GROUPS, weight, bias, EPSILON)

    pixels, channels = x.shape
    image, settings = x.shaped(1, channels, pixels), (1, channels, pixels, GROUPS, Double(EPSILON))
    return Case(
        [image, x.shaped(channels), x.shaped(channels)],
        [image],
        lambda a, weight, bias, y: [("aclnnGroupNorm", a, weight, bias, *settings, y, None, None)],
        lambda a, weight, bias, _: spelled(a, weight, bias),
        spelled,
        tolerance=INEXACT,
    )


def rms_norm(x: Operand) -> Case:
    return replace(
        rmsnorm(x),
        calls=lambda a, weight, y: [("aclnnRmsNorm", a, weight, Double(EPSILON), y, None)],
    )


def swiglu(x: Operand) -> Case:
    return Case(
        [x, x],
        [x],
        lambda gate, up, y: [("aclnnSilu", gate, "active"), ("aclnnMul", "active", up, y)],
        lambda gate, up, y: torch.ops.aten.silu.out(gate, out=y).mul_(up),
        lambda gate, up: functional.silu(gate) * up,
        tolerance=INEXACT,
    )


def twelve_steps(x: Operand) -> Case:
    """Six times over, h = h * a + b."""

    def calls(a: torch.Tensor, b: torch.Tensor, y: torch.Tensor) -> list[Call]:
        values = [a, *(f"h{step}" for step in range(11)), y]
        return [
            ("aclnnAdd", values[i], b, 1.0, values[i + 1])
            if i % 2
            else ("aclnnMul", values[i], a, values[i + 1])
            for i in range(12)
        ]

    def spelled(a: torch.Tensor, b: torch.Tensor, y: torch.Tensor | None = None) -> torch.Tensor:
        h = a
        for _ in range(6):
            h = torch.add(torch.mul(h, a, out=y), b, out=y)
        return h

    return Case([x, x], [x], calls, spelled, spelled, tolerance=INEXACT)


def matmul(x: Operand) -> Case:
    rows, depth = x.shape
    return Case(
        [x, x.shaped(depth, depth)],
        [x],
        lambda a, b, y: [("aclnnMatmul", a, b, y, KEEP_DTYPE)],
        lambda a, b, y: torch.mm(a, b, out=y),
        tolerance=INEXACT,
        flops=2 * rows * depth * depth,
    )


def conv_relu(x: Operand) -> Case:
    def spelled(a: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        return functional.conv2d(a, weight, bias, padding=1).relu_()

    channels, ones = x.shape[1], (1, 1)
    geometry = (ones, ones, ones, False, (0, 0), 1)
    return Case(
        [x, x.shaped(channels, channels, 3, 3), x.shaped(channels)],
        [x],
        lambda a, weight, bias, y: [
            ("aclnnConvolution", a, weight, bias, *geometry, "sums", KEEP_DTYPE),
            ("aclnnRelu", "sums", y),
        ],
        lambda a, weight, bias, _: spelled(a, weight, bias),
        spelled,
        tolerance=2 * INEXACT,
        flops=2 * math.prod(x.shape) * channels * 9,
    )


@dataclass(frozen=True)
class Layer:
    """A square convolution, padded by half its window. With no filters it is depthwise."""

    window: int
    stride: int = 1
    filters: int | None = None
    channels_last: bool = False
    is_first: bool = False  # So its input needs no gradient.

    def operands(self, x: Operand) -> tuple[Operand, Operand, Operand]:
        x = replace(x, channels_last=self.channels_last)
        images, channels, *area = x.shape
        filters = self.filters or channels
        weight = x.shaped(filters, channels if self.filters else 1, self.window, self.window)
        return x, weight, x.shaped(images, filters, *((n - 1) // self.stride + 1 for n in area))

    def settings(self, x: Operand) -> tuple[Any, ...]:
        steps = ((n, n) for n in (self.stride, self.window // 2, 1))
        return (*steps, False, (0, 0), 1 if self.filters else x.shape[1])

    def flops(self, x: Operand) -> int:
        """Of one pass. A depthwise one is bound by its bytes."""
        _, weight, y = self.operands(x)
        return 2 * math.prod(y.shape) * math.prod(weight.shape[1:]) if self.filters else 0

    def forward(self, x: Operand) -> Case:
        (x, weight, y), settings = self.operands(x), self.settings(x)
        return Case(
            [x, weight],
            [y],
            lambda a, w, y: [("aclnnConvolution", a, w, None, *settings, y, KEEP_DTYPE)],
            lambda a, w, _: torch.convolution(a, w, None, *settings),
            tolerance=2 * INEXACT,
            flops=self.flops(x),
        )

    def gradients(self, x: Operand) -> Case:
        wanted = [not self.is_first, True, False]
        skipped = [None] if self.is_first else []
        (x, weight, y), settings = self.operands(x), (*self.settings(x), wanted)
        return Case(
            [y, x, weight],
            [x, weight][len(skipped) :],
            lambda g, a, w, *out: [
                (
                    "aclnnConvolutionBackward",
                    g,
                    a,
                    w,
                    None,
                    *settings,
                    KEEP_DTYPE,
                    *skipped,
                    *out,
                    None,
                )
            ],
            lambda g, a, w, *_: torch.ops.aten.convolution_backward(g, a, w, None, *settings)[
                len(skipped) : 2
            ],
            tolerance=10 * INEXACT,
            flops=self.flops(x) * sum(wanted),
        )


def max_pool_nhwc(x: Operand) -> Case:
    x = replace(x, channels_last=True)
    out = x.shaped(*x.shape[:2], *((extent + 1) // 2 for extent in x.shape[2:]))
    window = ((3, 3), (2, 2), (1, 1), (1, 1), False)
    return Case(
        [x],
        [out, replace(out, dtype=torch.int64)],
        lambda a, y, z: [("aclnnMaxPool2dWithIndices", a, *window, y, z)],
        lambda a, y, z: torch.ops.aten.max_pool2d_with_indices.out(a, *window, out=y, indices=z),
    )


def upsample_nhwc(x: Operand) -> Case:
    x = replace(x, channels_last=True)
    size = (2 * x.shape[2], 2 * x.shape[3])
    return Case(
        [x],
        [x.shaped(*x.shape[:2], *size)],
        lambda a, y: [("aclnnUpsampleNearest2d", a, size, y)],
        lambda a, y: torch.ops.aten.upsample_nearest2d.out(a, size, out=y),
    )


SQUARE = (4096, 4096)
IMAGES = (32, 64, 56, 56)
FEW_IMAGES = (8, 64, 56, 56)
MEAN_TARGET = 1.7
ROW_KERNELS = (softmax, gelu, layer_norm, group_norm, rms_norm)
ROW_SHAPES = ((128, 384), (197, 3072))
LAYERS = {
    "first_layer": (Layer(7, 2, 64, is_first=True), (8, 3, 224, 224)),
    "depthwise": (Layer(3), (8, 144, 56, 56)),
    "depthwise_nhwc": (Layer(3, channels_last=True), (8, 144, 56, 56)),
    "conv": (Layer(3, 1, 128), (8, 128, 28, 28)),
}

WORKLOADS = {
    "add_tiny": Workload(add, (16,), 1.0),
    "add_64k": Workload(add, (1 << 16,), 1.2),
    "add_16m": Workload(add, (1 << 24,), 1.2),
    "add_mixed_t": Workload(add_mixed_t, SQUARE, 2),
    "mul_bcast": Workload(mul_bcast, SQUARE, 1.0),
    "cast_bf16": Workload(partial(cast, torch.bfloat16), SQUARE, 1.2),
    "cast_fp16": Workload(partial(cast, torch.float16), SQUARE, 1.0),
    "transpose": Workload(partial(permute, (1, 0)), SQUARE, 1.4),
    "nhwc": Workload(partial(permute, (0, 2, 3, 1)), IMAGES, 2, torch.float16),
    "slice": Workload(middle_columns, SQUARE, 1.2),
    "pad_reflect": Workload(pad_reflect, IMAGES, 1.2),
    "pad_const": Workload(pad_const, IMAGES, 1.2),
    "embedding": Workload(embedding, (8192, 768), 1.2),
    "gather_last": Workload(gather_last, SQUARE, 2),
    "index_add": Workload(index_add, (16384, 768), 1.2),
    "masked_scatter": Workload(masked_scatter, SQUARE, 10),
    "sort_4m": Workload(sort, (1 << 22,), 12),
    "sort_rows": Workload(sort, (4096, 1024), 6),
    "topk": Workload(topk, (32, 50257), 2),
    "sum_all": Workload(partial(total, (0, 1)), SQUARE, 1.0),
    "sum_last": Workload(partial(total, (1,)), SQUARE, 1.0),
    "sum_first": Workload(partial(total, (0,)), SQUARE, 1.2),
    "softmax": Workload(softmax, SQUARE, 1.4),
    "rmsnorm": Workload(rmsnorm, SQUARE, 1.4, torch.bfloat16),
    "swiglu": Workload(swiglu, SQUARE, 2, torch.bfloat16),
    "matmul": Workload(matmul, (1024, 1024), 0.95),
    "conv_relu": Workload(conv_relu, FEW_IMAGES, 0.95),
    "add_tiny_launch": Workload(add, (16,), timed=Timed.LAUNCH_ONLY),
    "add_tiny_new_shape": Workload(add, (1024,), timed=Timed.NEW_SHAPES),
    "twelve_steps_16m": Workload(twelve_steps, (1 << 24,)),
    "twelve_steps_64k": Workload(twelve_steps, (1 << 16,)),
    "twelve_steps_64k_launch": Workload(twelve_steps, (1 << 16,), timed=Timed.LAUNCH_ONLY),
    "scatter_add": Workload(scatter_add, (4096, 1024)),
    "cumsum": Workload(cumsum, (4096, 1024)),
    "max_pool_nhwc": Workload(max_pool_nhwc, FEW_IMAGES),
    "upsample_nhwc": Workload(upsample_nhwc, FEW_IMAGES),
    **{
        f"{make.__name__}_{rows}x{columns}": Workload(make, (rows, columns))
        for make in ROW_KERNELS
        for rows, columns in ROW_SHAPES
    },
    **{
        name + suffix: Workload(make, shape)
        for name, (layer, shape) in LAYERS.items()
        for suffix, make in (("", layer.forward), ("_grad", layer.gradients))
    },
}
