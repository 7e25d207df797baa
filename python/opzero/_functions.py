"""Functions that choose among operators, or join several. A merged function's guards watch them."""

import math
from collections.abc import Sequence
from typing import Any, TypeVar

from opzero import _operators
from opzero._creation import empty, full
from opzero._native.core import PackedWeight
from opzero._types import DType, Integers, Number, Tensor

_T = TypeVar("_T", bound=Tensor)

_CAUSAL_FROM_START = 2  # A sparse mode of flash_attention.
_AXES_OF_HEADS = {"BNSD": 1, "BSND": 2, "TND": 1, "NTD": 0, "NSD": 0}
_AXES_OF_TOKENS = {"BNSD": 2, "BSND": 1, "BSH": 1, "SBH": 0, "NSD": 1}


def pack(weight: Any, *, linear: bool = False) -> PackedWeight:
    """A copy of a weight, in the layout that its kernels read fastest.

    It stands for `b` in mm, matmul and addmm, or for a convolution's weight. With `linear`, it
    stands for the weight of `linear`, and its `T` for `b`.
    """
    return PackedWeight(_transposed(weight)).T if linear else PackedWeight(weight)


def _transposed(matrix: Any) -> Any:
    if len(matrix.shape) != 2:
        raise ValueError(f"weight has shape {tuple(matrix.shape)}, but must have rank 2")
    return matrix.T if hasattr(matrix, "T") else _operators.permute(matrix, (1, 0))


def linear(x: _T, weight: Tensor | PackedWeight, bias: Tensor | None = None) -> _T:
    """torch.nn.functional.linear: x @ weight.T + bias."""
    rows: Any = x
    b = _transposed(weight)
    if bias is None:
        rows = _operators.matmul(x, b)
    elif len(rows.shape) == 2:
        rows = _operators.addmm(bias, x, b)
    elif len(rows.shape) > 0 and hasattr(rows, "reshape"):
        *others, length = rows.shape
        rows = _operators.addmm(bias, rows.reshape(math.prod(others), length), b)
        rows = rows.reshape(*others, b.shape[1])
    else:
        rows = _operators.add_(_operators.matmul(x, b), bias)
    return rows  # type: ignore[no-any-return]


def arange(
    start: Number,
    end: Number | None = None,
    step: Number = 1,
    *,
    dtype: DType = None,
    like: Tensor | None = None,
    out: Tensor | None = None,
) -> Any:
    """torch.arange: from 0 if only one end is given, and by default of int64 or float32.

    In C: aclnnArange."""
    if end is None:
        start, end = 0, start
    if dtype is None and like is None:
        return (
            _operators.arange(start, end, step)
            if out is None
            else _operators.arange(start, end, step, out=out)
        )
    if out is not None:
        raise TypeError("arange() takes out, or dtype and like, but not both")
    bounds: tuple[Any, ...] = (start, end, step)
    is_whole = (
        hasattr(start, "__index__") and hasattr(end, "__index__") and hasattr(step, "__index__")
    )
    if bounds[2] == 0:
        raise ValueError("step is 0")
    count = (
        len(range(*bounds))
        if is_whole
        else math.ceil((float(bounds[1]) - float(bounds[0])) / float(bounds[2]))
    )
    if dtype is None:
        dtype = "int64" if is_whole else "float32"
    return _operators.arange(
        start, end, step, out=empty(count if count > 0 else 0, dtype, like=like)
    )


def _either_axis(dim: Any, axis: Any) -> Any:
    if dim is not None and axis is not None:
        raise TypeError("dim and axis were both given")
    return axis if dim is None else dim


def split(
    x: _T,
    sizes: Integers,
    dim: int | None = None,
    *,
    axis: int | None = None,
    out: Sequence[Tensor | None] | None = None,
) -> list[_T]:
    """torch.split, as copies: pieces of these sizes, or all but the last of this one size.

    In C: aclnnSplitWithSize."""
    along = _either_axis(dim, axis) or 0
    tensor: Any = x
    size: Any = sizes
    if not hasattr(sizes, "__len__") and -len(tensor.shape) <= along < len(tensor.shape):
        length = tensor.shape[along]
        if size < 0 or (size == 0 and length > 0):
            raise ValueError(f"sizes is {size}, but a piece must have at least 1")
        sizes = [size] * (length // size) + [length % size] * (length % size > 0) if length else [0]
    return _operators.split(x, sizes, along, out=out)


def max(
    x: Tensor,
    *,
    dim: int | None = None,
    axis: Integers | None = None,
    out: Any = None,
    **keep_dim: bool,
) -> Any:
    """The largest element; with `axis`, as in NumPy; with `dim`, values and indices as in PyTorch.

    In C: aclnnMax."""
    if _either_axis(dim, axis) is None and not keep_dim:
        return _operators.max(x, out=out)
    along: Any = _operators.amax if dim is None else _operators.max_dim
    return along(x, _either_axis(dim, axis), out=out, **keep_dim)


def min(
    x: Tensor,
    *,
    dim: int | None = None,
    axis: Integers | None = None,
    out: Any = None,
    **keep_dim: bool,
) -> Any:
    """The smallest element; with `axis`, as in NumPy; with `dim`, values and indices as in PyTorch.

    In C: aclnnMin."""
    if _either_axis(dim, axis) is None and not keep_dim:
        return _operators.min(x, out=out)
    along: Any = _operators.amin if dim is None else _operators.min_dim
    return along(x, _either_axis(dim, axis), out=out, **keep_dim)


def prod(
    x: _T,
    dtype: DType = None,
    *,
    dim: int | None = None,
    axis: int | None = None,
    out: Tensor | None = None,
    **keep_dim: bool,
) -> _T:
    """torch.prod, of all elements or along one axis.

    In C: aclnnProd."""
    along = _either_axis(dim, axis)
    if along is None and not keep_dim:
        return _operators.prod(x, dtype, out=out)
    return _operators.prod_dim(x, along, dtype=dtype, out=out, **keep_dim)


def attention(
    query: Any,
    keys: Any,
    values: Any,
    score_bias: Tensor | None = None,
    mask: Tensor | None = None,
    *unsupported: Any,
    causal: bool = False,
    heads: int | None = None,
    scale: float | None = None,
    layout: str | None = None,
    out: Any = None,
    **options: Any,
) -> Any:
    """softmax(scale * Q K^T + score_bias) V, with grouped KV heads. A true mask hides a key.

    By default the layout is BNSD, or BSH with one head for rank 3, and the scale is the inverse
    root of the head size. With `causal`, query i sees the keys up to i. It also takes `return_lse`.

    In C: aclnnFusedInferAttentionScoreV2."""
    keys = keys if isinstance(keys, (list, tuple)) else [keys]
    values = values if isinstance(values, (list, tuple)) else [values]
    if len(query.shape) not in (3, 4) or len(keys) != 1 or len(values) != 1:
        raise ValueError("attention takes one query, one key and one value, each of rank 3 or 4")
    key: Any = keys[0]
    layout = layout or ("BNSD" if len(query.shape) == 4 else "BSH")
    if any(extra is not None and len(extra) > 0 for extra in unsupported):
        raise ValueError("attention takes what follows its mask only by name")
    of_inputs = layout.partition("_")[0]
    head_axis = _AXES_OF_HEADS.get(of_inputs)
    if heads is None:
        heads = 1 if head_axis is None else query.shape[head_axis]
    size = query.shape[-1] // (heads if head_axis is None and heads > 0 else 1)
    if scale is None:
        scale = 1 / math.sqrt(size or 1)

    if causal and score_bias is None and mask is None and not unsupported and not options:
        # This one skips the hidden keys, and needs no mask.
        return _operators.flash_attention(
            query,
            key,
            values[0],
            scale=scale,
            heads=heads,
            layout=layout,
            sparse_mode=_CAUSAL_FROM_START,
            out=(None, None, out),
        )[2]
    is_paged = options.get("block_table") is not None
    if causal:
        if is_paged or of_inputs not in _AXES_OF_TOKENS or len(key.shape) != len(query.shape):
            raise ValueError(
                f"causal needs padded batches, but the layout is {layout} and the key has shape "
                f"{tuple(key.shape)}. For packed or paged ones, give a sparse_mode"
            )
        tokens = _AXES_OF_TOKENS[of_inputs]
        later = _operators.triu(full((query.shape[tokens], key.shape[tokens]), True, like=query), 1)
        mask = later if mask is None else _operators.logical_or(mask, later)
    if "kv_heads" not in options and (is_paged or len(key.shape) == len(query.shape)):
        if is_paged:
            head_axis = 1 if len(key.shape) == 4 else None
        options["kv_heads"] = (
            key.shape[-1] // (size or 1) if head_axis is None else key.shape[head_axis]
        )
    return _operators.attention(
        query,
        keys,
        values,
        score_bias,
        mask,
        *unsupported,
        heads=heads,
        scale=scale,
        layout=layout,
        out=out,
        **options,
    )
