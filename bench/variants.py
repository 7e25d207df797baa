"""The rules that derive a workload's variants, which show whether a kernel is good in general."""

import math
from collections.abc import Callable
from dataclasses import replace

import torch
from operands import Placement
from workloads import Case, Shape, Workload

Variant = tuple[Case, Placement]


def reshaped(rule: Callable[[Shape], Shape]) -> Callable[[Workload], Variant]:
    return lambda workload: (replace(workload, shape=rule(workload.shape)).case(), Placement())


def odd(shape: Shape) -> Shape:
    return tuple((extent - 2) | 1 for extent in shape)


def rows_of_32(shape: Shape) -> Shape:
    """Keeps about the number of elements."""
    middle = shape[1:-1]
    return (max(1, math.prod(shape) // (32 * math.prod(middle))), *middle, 32)


def larger(shape: Shape) -> Shape:
    return (10 * shape[0], *shape[1:])


def smaller(shape: Shape) -> Shape:
    """Divides by 100, taking from each extent what those before it could not give."""
    left, extents = 100.0, []
    for extent in shape:
        extents.append(max(1, round(extent / max(left, 1))))
        left *= extents[-1] / extent
    return tuple(extents)


def other_dtype(workload: Workload) -> Variant:
    """float32 for a 16-bit type. For float32, a 16-bit one that is not among the operands."""
    case = workload.case()
    used = {operand.dtype for operand in case.inputs + case.outputs}
    half = torch.float16 if torch.bfloat16 in used else torch.bfloat16
    dtype = half if workload.dtype == torch.float32 else torch.float32
    return replace(workload, dtype=dtype).case(), Placement()


def narrow_keys(workload: Workload) -> Variant | None:
    case = workload.case()
    return (case, Placement(narrow_keys=True)) if any(x.keys for x in case.inputs) else None


# A rule gives None where it would change nothing.
VARIANTS: dict[str, Callable[[Workload], Variant | None]] = {
    "odd": reshaped(odd),
    "rows32": reshaped(rows_of_32),
    "dtype": other_dtype,
    "misaligned": lambda workload: (workload.case(), Placement(offset=1)),
    "narrow": narrow_keys,
    "larger": reshaped(larger),
    "smaller": reshaped(smaller),
}
