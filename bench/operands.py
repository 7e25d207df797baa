"""Makes a case's tensors, and checks results against PyTorch eager's."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from workloads import Case, Operand, Tensors

# A prime, so that rows differ where a longer tensor repeats the values.
POOL = 16_777_259
# What replaces a tolerance other than 0 where a result has 16 bits.
HALF_TOLERANCE = 2e-2
# The same for the other peers. Their check is of the spelling, and some add in long chains.
PEER_TOLERANCE = 1e-3


class MismatchError(Exception):
    """A result differs from PyTorch eager's."""


@dataclass(frozen=True)
class Placement:
    # In elements, from an aligned address.
    offset: int = 0
    # Floats lie in [1, 1.001), and indices below 64.
    narrow_keys: bool = False


@cache
def normal_values(device: str) -> torch.Tensor:
    return torch.randn(POOL, generator=torch.Generator().manual_seed(0)).to(device)


def fill(flat: torch.Tensor, operand: Operand, narrow: bool) -> None:
    count = len(flat)
    if operand.dtype == torch.int64:
        if operand.distinct and not narrow:
            flat.copy_(torch.randperm(operand.limit)[:count])
        else:
            flat.random_(min(operand.limit, 64) if narrow else operand.limit)
    elif operand.dtype == torch.int8:
        flat.random_(-128, 128)
    elif operand.dtype == torch.bool:
        # The second half is the opposite of the first, so that exactly half are true.
        half = count // 2
        flat.zero_()
        fill(flat[:half], Operand((), torch.float32), narrow)
        torch.logical_not(flat[:half], out=flat[half : 2 * half])
    elif narrow:
        flat.uniform_(1, 1.001)
    else:
        pool, done = normal_values(flat.device.type), 0
        start = int(torch.randint(POOL, ()))
        while done < count:
            values = pool[start : start + count - done]
            flat[done : done + len(values)] = values > 0 if flat.dtype == torch.bool else values
            start, done = 0, done + len(values)


def make_tensors(case: Case, placement: Placement, device: str) -> Tensors:
    """The inputs, and then the outputs."""
    torch.manual_seed(0)
    tensors = []
    for position, operand in enumerate(case.inputs + case.outputs):
        count = math.prod(operand.shape) + placement.offset
        flat = torch.empty(count, dtype=operand.dtype, device=device)[placement.offset :]
        if position < len(case.inputs):
            fill(flat, operand, placement.narrow_keys and operand.keys)
        if operand.channels_last:
            images, channels, *area = operand.shape
            tensors.append(flat.view(images, *area, channels).movedim(-1, 1))
        else:
            tensors.append(flat.view(operand.shape))
    return tensors


def count_wrong(got: torch.Tensor, want: torch.Tensor, tolerance: float) -> int:
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return int(want.numel())
    if torch.equal(got, want):
        return 0
    if tolerance and want.dtype.itemsize == 2:
        tolerance = HALF_TOLERANCE
    wrong, piece = 0, 1 << 17  # Pieces stay in the cache.
    for ours, theirs in zip(got.flatten().split(piece), want.flatten().split(piece), strict=True):
        size = theirs.float().abs()
        close = (ours.float() - theirs).abs() <= tolerance * (size + size.mean())
        wrong += len(ours) - int((close if tolerance else ours == theirs).count_nonzero())
    return wrong


class Checker:
    """Runs each side from the same start. The first gives the results that the rest must match."""

    def __init__(self, case: Case, tensors: Tensors) -> None:
        self._case = case
        self._inputs, self._outputs = tensors[: len(case.inputs)], tensors[len(case.inputs) :]
        self._start = None if self._outputs else tensors[0].clone()
        self._wanted: Tensors = []

    def check(self, side: str, run: Callable[[], Any]) -> None:
        """`run` returns its results, or None if they are in the case's tensors."""
        if self._start is not None:
            self._inputs[0].copy_(self._start)
        for output in self._outputs:
            output.fill_(math.nan if output.is_floating_point() else 0)
        results = run()
        if results is None:
            results = self._outputs or self._inputs[:1]
        results = [results] if torch.is_tensor(results) else list(results)
        if self._case.essence:
            results = self._case.essence(*self._inputs, *results)
        if not self._wanted:
            self._wanted = [result.clone() for result in results]
            return
        tolerance = self._case.tolerance
        if tolerance and side != "opzero":
            tolerance = PEER_TOLERANCE
        for got, want in zip(results, self._wanted, strict=True):
            if wrong := count_wrong(got, want, tolerance):
                raise MismatchError(f"{wrong} of {want.numel()} values from {side} differ")
