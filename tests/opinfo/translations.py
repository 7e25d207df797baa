"""Each OpInfo entry's calls, as calls of opzero.

A translation takes the module and then a sample's arguments, under PyTorch's names.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

Function = Callable[..., Any]


class NoCounterpartError(Exception):
    """No signature of opzero's can express this sample."""


class OtherFormError(Exception):
    """This form of the entry does not apply to the sample, and another does."""


@dataclass(frozen=True)
class Form:
    entry: str  # With its variant after a slash.
    label: str
    ours: Function
    # Takes the entry and then the sample's arguments.
    theirs: Function = lambda op, *args, **kwargs: op(*args, **kwargs)


FORMS: list[Form] = []


def translate(entries: str, label: str = "", **options: Function) -> Callable[[Function], Function]:
    def add(ours: Function) -> Function:
        FORMS.extend(Form(entry, label, ours, **options) for entry in entries.split())
        return ours

    return add


def needs(condition: object, lacking: str) -> None:
    if not condition:
        raise NoCounterpartError(lacking)


def applies(condition: object) -> None:
    if not condition:
        raise OtherFormError


def copy_of(x: Tensor) -> Tensor:
    """For an operator to write. Unlike clone, it keeps the gaps."""
    if 0 in x.stride():
        return x.clone()
    return x.new_empty_strided(x.shape, x.stride()).copy_(x)


def number(value: Any, lacking: str) -> Any:
    if isinstance(value, Tensor):
        needs(value.dim() == 0, lacking)
        return value.item()
    return value


def same_name(entries: str, **renamed: str) -> None:
    """For entries whose arguments opzero takes as they are, but for the names of keywords."""
    for entry in entries.split():
        name = entry.partition("/")[0].rpartition(".")[2]

        def ours(oz: Any, *args: Any, _name: str = name, **kwargs: Any) -> Any:
            keywords = {renamed.get(key, key): value for key, value in kwargs.items()}
            return getattr(oz, _name)(*args, **keywords)

        translate(entry)(ours)


def in_place(entries: str) -> None:
    """For the samples whose result has the shape of x, and a dtype that x can hold."""
    for entry in entries.split():
        name = entry.partition("/")[0].rpartition(".")[2] + "_"

        def theirs(op: Any, x: Tensor, *args: Any, _name: str = name, **kwargs: Any) -> Any:
            result = op(x, *args, **kwargs)
            applies(result.shape == x.shape and torch.can_cast(result.dtype, x.dtype))
            return getattr(x.clone(), _name)(*args, **kwargs)

        def ours(oz: Any, x: Tensor, *args: Any, _name: str = name, **kwargs: Any) -> Any:
            return getattr(oz, _name)(copy_of(x), *args, **kwargs)

        translate(entry, "in place", theirs=theirs)(ours)


def with_scalar(entries: str, position: int = 1) -> None:
    """Repeats the entries' forms for samples with an operand of rank 0, as a Python number."""

    def converted(function: Function) -> Function:
        def call(first: Any, *args: Any, **kwargs: Any) -> Any:
            applies(args[position].dim() == 0)
            operands = [*args[:position], args[position].item(), *args[position + 1 :]]
            return function(first, *operands, **kwargs)

        return call

    for form in [form for form in FORMS if form.entry in entries.split()]:
        label = f"{form.label} scalar".strip()
        FORMS.append(Form(form.entry, label, converted(form.ours), converted(form.theirs)))


# Elementwise.

ARITHMETIC = "add sub mul div/no_rounding_mode eq ne lt le gt ge"
same_name(ARITHMETIC)
in_place(ARITHMETIC)
with_scalar(ARITHMETIC)
same_name("abs neg sign rsqrt sqrt exp log sin cos tanh erf sigmoid maximum minimum")
same_name("addcmul addcdiv isclose logical_and logical_or logical_xor logical_not tril triu")
same_name("nn.functional.relu nn.functional.silu nn.functional.softplus nn.functional.elu")
same_name("nn.functional.hardsigmoid nn.functional.hardswish")
same_name("nn.functional.leaky_relu", negative_slope="slope")
in_place("exp sin cos logical_and logical_or logical_not triu nn.functional.relu")


@translate("pow")
def _(oz: Any, x: Tensor, exponent: Tensor) -> Any:
    dtype = torch.result_type(x, exponent)
    return oz.pow_(copy_of(torch.broadcast_tensors(x, exponent)[0].to(dtype)), exponent)


@translate("__rpow__", theirs=lambda op, x, base: op(x, number(base, "a base that is a tensor")))
def _(oz: Any, x: Tensor, base: Tensor) -> Any:
    return oz.pow(base.item(), x)


@translate("equal", theirs=lambda op, x, y: torch.tensor(op(x, y)))
def _(oz: Any, x: Tensor, y: Tensor) -> Any:
    return oz.equal(x, y)


@translate("nn.functional.gelu")
def _(oz: Any, x: Tensor, approximate: str) -> Any:
    return oz.gelu(x, approximate=int(approximate == "tanh"))


@translate("nn.functional.gelu", "erf")
def _(oz: Any, x: Tensor, approximate: str) -> Any:
    applies(approximate == "none")
    return oz.gelu_erf(x)


@translate("nn.functional.threshold")
def _(oz: Any, x: Tensor, threshold: float, value: float) -> Any:
    return oz.threshold_(copy_of(x), threshold, value)


@translate("where")
def _(oz: Any, x: Tensor, condition: Tensor, y: Tensor) -> Any:
    return oz.where(condition, x, y)


@translate("masked_fill")
def _(oz: Any, x: Tensor, mask: Tensor, value: Any) -> Any:
    x = torch.broadcast_tensors(x, mask)[0]
    return oz.masked_fill_(copy_of(x), mask, number(value, "a value that is a tensor"))


# Every sample's bounds are tensors, so both sides take the first element of each.
def firsts(*limits: Tensor | None) -> list[Any]:
    return [None if limit is None else limit.flatten()[0].item() for limit in limits]


@translate("clamp", "first bounds", theirs=lambda op, x, *limits: op(x, *firsts(*limits)))
def _(oz: Any, x: Tensor, *limits: Tensor | None) -> Any:
    return oz.clamp(x, *firsts(*limits))


def bounds(*limits: Any) -> list[Any]:
    return [number(limit, "bounds that are tensors") for limit in limits]


translate("clamp")(lambda oz, x, *limits: oz.clamp(x, *bounds(*limits)))
translate("clamp_min")(lambda oz, x, low: oz.clamp_min(x, *bounds(low)))
translate("clamp_max")(lambda oz, x, high: oz.clamp_max_(copy_of(x), *bounds(high)))

# Fills, copies and movement.

same_name("permute expand flip roll repeat cat stack constant_pad_nd")
translate("fill")(lambda oz, x, value: oz.fill_(copy_of(x), value))
translate("zero_", theirs=lambda op, x: op(x.clone()))(lambda oz, x: oz.zero_(copy_of(x)))


@translate("arange")
def _(oz: Any, *limits: Any, end: Any = None, dtype: Any = None, device: Any = None) -> Any:
    limits += () if end is None else (end,)
    limits = (0, *limits) if len(limits) == 1 else limits
    result = oz.arange(*limits)
    if dtype is None:
        return torch.as_tensor(result)
    return oz.arange(*limits, out=torch.empty(result.shape, dtype=dtype))


def target_dtype(*settings: Any) -> torch.dtype:
    dtypes = (getattr(setting, "dtype", setting) for setting in settings)
    return next(dtype for dtype in dtypes if isinstance(dtype, torch.dtype))


@translate("to")
def _(oz: Any, x: Tensor, *settings: Any, memory_format: Any) -> Any:
    return oz.cast(x, target_dtype(*settings))


@translate("to", "in place")
def _(oz: Any, x: Tensor, *settings: Any, memory_format: Any) -> Any:
    return oz.assign_(torch.empty_like(x, dtype=target_dtype(*settings)), x)


@translate("slice")
def _(oz: Any, x: Tensor, dim: int = 0, start: int = 0, end: int = 2**63 - 1, step: int = 1) -> Any:
    return oz.slice(x, dim, start, end, step)


@translate("repeat_interleave")
def _(oz: Any, x: Tensor, repeats: Any, dim: int | None = None, output_size: Any = None) -> Any:
    needs(isinstance(repeats, int), "repeats that are a tensor")
    x, dim = (x.flatten(), 0) if dim is None else (x, dim)
    return oz.repeat_interleave(x, repeats, dim, x.shape[dim] * repeats)


UNPADDED = "reflection in 3-D, and replication in 1-D or 3-D"


@translate("nn.functional.pad/constant")
def _(oz: Any, x: Tensor, padding: Any, mode: str = "constant", value: Any = 0) -> Any:
    return oz.constant_pad_nd(x, padding, value)


@translate("nn.functional.pad/reflect", "1-D")
def _(oz: Any, x: Tensor, padding: Any, mode: str) -> Any:
    applies(len(padding) == 2)
    return oz.reflection_pad1d(x, padding)


@translate("nn.functional.pad/reflect")
def _(oz: Any, x: Tensor, padding: Any, mode: str) -> Any:
    applies(len(padding) > 2)
    needs(len(padding) == 4, UNPADDED)
    return oz.reflection_pad2d(x, padding)


@translate("nn.functional.pad/replicate nn.functional.pad/replicate_negative")
def _(oz: Any, x: Tensor, padding: Any, mode: str) -> Any:
    needs(len(padding) == 4, UNPADDED)
    return oz.replication_pad2d(x, padding)


def random(entry: str, name: str, plausible: Function) -> None:
    """The values are not PyTorch's, so each side gives whether its own are in range."""

    def theirs(_: Any, x: Tensor, *settings: float) -> Any:
        return plausible(getattr(x.clone(), name)(*settings), *settings)

    def ours(oz: Any, x: Tensor, *settings: float) -> Any:
        blank = copy_of(x).fill_(math.nan)
        return plausible(getattr(oz, name)(blank, *settings, seed=1), *settings)

    translate(entry, theirs=theirs)(ours)


random("uniform", "uniform_", lambda x, low, high: (x.real >= low) & (x.real <= high))
random("normal/in_place", "normal_", lambda x, mean, std: (x - mean).abs() <= 6 * std)

# Indexing.

same_name("gather index_select index_add scatter_add")
translate("take")(lambda oz, x, index: oz.take(x.reshape(-1), 0, index))
translate("index_copy")(lambda oz, x, *args: oz.index_copy_(copy_of(x), *args))


@translate("index_fill")
def _(oz: Any, x: Tensor, dim: int, index: Tensor, value: Any) -> Any:
    return oz.index_fill_(copy_of(x), dim, index.tolist(), number(value, "a tensor of values"))


@translate("masked_scatter")
def _(oz: Any, x: Tensor, mask: Tensor, src: Tensor) -> Any:
    return oz.masked_scatter_(copy_of(torch.broadcast_tensors(x, mask)[0]), mask, src)


@translate("scatter")
def _(oz: Any, x: Tensor, dim: int, index: Tensor, src: Any, reduce: str | None = None) -> Any:
    needs(isinstance(src, Tensor), "a scatter of one number")
    return oz.scatter(x, dim, index, src, [None, "add", "multiply"].index(reduce))


def look_up(op: Any, weight: Tensor, indices: Tensor, **options: Any) -> Any:
    needs("max_norm" not in options, "an embedding's max_norm")
    return op(weight, indices, **options)


# The other options change only the gradient.
@translate("nn.functional.embedding", theirs=look_up)
def _(oz: Any, weight: Tensor, indices: Tensor, **options: Any) -> Any:
    return oz.embedding(weight, indices)


# Reductions and sorts.

same_name("sum mean amax amin", dim="dims", keepdim="keep_dim")
same_name("cumsum dot softmax log_softmax")


@translate("softmax/with_dtype")
def _(oz: Any, x: Tensor, dim: int, dtype: torch.dtype) -> Any:
    return oz.softmax(x, dim, out=torch.empty(x.shape, dtype=dtype))


@translate("log_softmax/with_dtype")
def _(oz: Any, x: Tensor, dim: int, dtype: torch.dtype) -> Any:
    return oz.log_softmax(x, dim, out=torch.empty(x.shape, dtype=dtype))


@translate("argmax")
def _(oz: Any, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    return oz.argmax(x.reshape(-1), 0) if dim is None else oz.argmax(x, dim, keep_dim=keepdim)


@translate("linalg.vector_norm")
def _(oz: Any, x: Tensor, ord: float, dim: Any = None, keepdim: bool = False) -> Any:
    return oz.norm(x, ord, dim, keep_dim=keepdim)


# Unless it is asked for a stable sort, PyTorch may put equal elements in any order.
def stably(op: Any, x: Tensor, dim: int = -1, descending: bool = False, stable: Any = None) -> Any:
    return op(x, dim=dim, descending=descending, stable=True)


@translate("sort", theirs=stably)
def _(oz: Any, x: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> Any:
    return oz.sort(x, dim, descending=descending, stable=stable)


@translate("argsort", theirs=stably)
def _(oz: Any, x: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> Any:
    return oz.argsort(x, dim, descending=descending)


def first_sorted(op: Any, x: Tensor, k: int, dim: int = -1, largest: bool = True, *_: bool) -> Any:
    order = x.argsort(dim=dim, descending=largest, stable=True)
    return op(x, k, dim, largest).values, order.narrow(dim, 0, k) if x.dim() else order


@translate("topk", theirs=first_sorted)
def _(oz: Any, x: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    return oz.topk(x, k, dim, largest=largest, sorted=sorted)


# Products.

same_name("matmul mm mv bmm outer addmm addmm/decomposed")
translate("triangular_solve")(lambda oz, b, a: oz.triangular_solve(b, a))


@translate("nn.functional.conv1d nn.functional.conv2d nn.functional.conv3d")
def convolve(oz: Any, x: Tensor, weight: Tensor, bias: Any, padding: Any = 0, **rest: Any) -> Any:
    if padding == "same":
        reach = (torch.tensor(weight.shape[2:]) - 1) * torch.tensor(rest.get("dilation", 1))
        needs(not (reach % 2).any(), "a convolution padded unevenly")
        padding = (reach // 2).tolist()
    padding = 0 if padding == "valid" else padding
    if x.dim() < weight.dim():
        return oz.convolution(x[None], weight, bias, padding=padding, **rest)[0]
    return oz.convolution(x, weight, bias, padding=padding, **rest)


@translate(" ".join(f"nn.functional.conv_transpose{axes}d" for axes in (1, 2, 3)))
def _(oz: Any, *args: Any, **kwargs: Any) -> Any:
    return convolve(oz, *args, transposed=True, **kwargs)


def attend(op: Any, *args: Any, dropout_p: float, **kwargs: Any) -> Any:
    needs(dropout_p == 0, "attention with dropout")
    return op(*args, **kwargs)


@translate("nn.functional.scaled_dot_product_attention", theirs=attend)
def _(oz: Any, *operands: Tensor, is_causal: bool, dropout_p: float, attn_mask: Any = None) -> Any:
    q, k, v = (x if x.dim() == 4 else x[None] for x in operands)
    q = q.expand(k.shape[0], -1, -1, -1)
    future = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool).triu(1) if is_causal else None
    settings = {"heads": q.shape[1], "kv_heads": k.shape[1], "scale": q.shape[3] ** -0.5}
    result = oz.attention(q, [k], [v], attn_mask, future, layout="BNSD", **settings)
    return result if operands[1].dim() == 4 else result[0]


# Normalisations.

STATISTICS = {"return_mean": True, "return_rstd": True}
same_name("nn.functional.layer_norm")


def typed_like(x: Tensor, results: Any) -> Any:
    """PyTorch's CPU kernels give statistics in the dtype of x, and its CUDA ones, as we, wider."""
    return tuple(result.to(x.dtype) for result in results)


@translate("native_layer_norm")
def _(oz: Any, x: Tensor, *args: Any) -> Any:
    return typed_like(x, oz.layer_norm(x, *args, **STATISTICS))


# PyTorch's refuses an x with gaps, and reads the gaps of a weight or bias.
def densely(op: Any, *args: Any) -> Any:
    return op(*(x.contiguous() if isinstance(x, Tensor) else x for x in args))


@translate("native_group_norm", theirs=densely)
def _(oz: Any, x: Tensor, weight: Any, bias: Any, *numbers: Any) -> Any:
    settings = zip(("batch", "channels", "spatial_size", "groups", "eps"), numbers, strict=True)
    return typed_like(x, oz.group_norm(x, weight, bias, **dict(settings), **STATISTICS))


@translate("nn.functional.group_norm")
def _(oz: Any, x: Tensor, groups: int, **rest: Any) -> Any:
    sizes = {"batch": x.shape[0], "channels": x.shape[1], "spatial_size": math.prod(x.shape[2:])}
    return oz.group_norm(x, groups=groups, **sizes, **rest)


@translate("nn.functional.rms_norm")
def _(oz: Any, x: Tensor, shape: Any, weight: Any = None, eps: float | None = None) -> Any:
    needs(weight is not None, "an RMS norm with no weight")
    wide = torch.promote_types(x.dtype, torch.float32)
    return oz.rms_norm(x, weight, torch.finfo(wide).eps if eps is None else eps)


def own(*running: Tensor | None) -> list[Tensor | None]:
    return [None if statistic is None else copy_of(statistic) for statistic in running]


@translate(
    "nn.functional.batch_norm",
    theirs=lambda op, x, mean, var, *args, **kwargs: op(x, *own(mean, var), *args, **kwargs),
)
def _(oz: Any, x: Tensor, mean: Any, var: Any, weight: Any, bias: Any, **rest: Any) -> Any:
    return oz.batch_norm(x, weight, bias, *own(mean, var), **rest)


# In inference, PyTorch's statistics are empty.
def normalize(op: Any, x: Tensor, weight: Any, bias: Any, mean: Any, var: Any, *rest: Any) -> Any:
    results = op(x, weight, bias, *own(mean, var), *rest)
    return results if rest[0] else results[:1]


@translate("native_batch_norm", theirs=normalize)
def _(oz: Any, x: Tensor, weight: Any, bias: Any, mean: Any, var: Any, *rest: Any) -> Any:
    training, momentum, eps = rest
    options = {"training": training, "return_mean": True, "return_inv_std": True}
    results = typed_like(
        x, oz.batch_norm(x, weight, bias, *own(mean, var), momentum, eps, **options)
    )
    return results if training else results[:1]


# Windows.

translate("nn.functional.unfold")(lambda oz, *args: oz.im2col(*args))


@translate("nn.functional.adaptive_avg_pool2d")
def _(oz: Any, x: Tensor, size: Any) -> Any:
    size = (size, size) if isinstance(size, int) else size
    filled = [
        own if given is None else given for given, own in zip(size, x.shape[-2:], strict=True)
    ]
    return oz.adaptive_avg_pool2d(x, filled)


@translate("nn.functional.avg_pool2d")
def _(oz: Any, x: Tensor, kernel: Any, stride: Any, *rest: Any) -> Any:
    padding, ceil_mode, with_pad, divisor = rest or (0, False, True, None)
    flags = {"ceil_mode": ceil_mode, "count_include_pad": with_pad}
    return oz.avg_pool2d(x, kernel, stride, padding, divisor or 0, **flags)


@translate("nn.functional.max_pool2d")
def _(oz: Any, x: Tensor, kernel_size: Any, return_indices: bool, **rest: Any) -> Any:
    applies(not return_indices)
    return oz.max_pool2d(x, kernel_size, **rest)


@translate("nn.functional.max_pool2d", "indices")
def _(oz: Any, x: Tensor, kernel_size: Any, return_indices: bool, **rest: Any) -> Any:
    applies(return_indices)
    return oz.max_pool2d_with_indices(x, kernel_size, **rest)


@translate("nn.functional.interpolate/nearest nn.functional.upsample_nearest")
def _(oz: Any, x: Tensor, size: Any = None, scale_factor: Any = None, **rest: Any) -> Any:
    needs(x.dim() == 4, "upsampling in 1-D or 3-D")
    if size is None:
        needs(rest.get("recompute_scale_factor"), "upsampling by a factor rather than to a size")
        size = [math.floor(length * scale_factor) for length in x.shape[2:]]
    return oz.upsample_nearest2d(x, size)
