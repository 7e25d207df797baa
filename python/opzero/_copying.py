"""Copies between any two tensors, and device memory for programs that have no other."""

import math
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from opzero._frameworks import register_framework
from opzero._native import core
from opzero._operators import assign_
from opzero._types import DType, Tensor, dtype_name

_T = TypeVar("_T", bound=Tensor)

# DLPack's numbers for CUDA, and for the streams that need no wait: none, and the default one.
_DLPACK_CUDA = 2
_ORDERED_STREAMS = (None, -1, 1)


def copy_(dst: _T, src: Tensor, *, non_blocking: bool = False) -> _T:
    """dst = src, for any dtypes, strides and devices, with src broadcast. Returns dst.

    A copy to or from host memory waits, unless that is pinned and `non_blocking` is set. In a block
    of `merge` it is `assign_`, and so stays on one device.
    """
    if core.records_copy(dst, src):
        return assign_(dst, src)
    core.copy(dst, src, non_blocking)
    return dst


def synchronize(device: int = 0) -> None:
    """Waits for a CUDA device, and raises the faults of its kernels, such as a bad index."""
    core.synchronize(device)


class DeviceArray:
    """Uninitialised CUDA memory, used on CUDA's default stream. Freeing it waits for the device."""

    def __init__(
        self,
        shape: Sequence[int],
        dtype: DType = "float32",
        device: int = 0,
        strides: Sequence[int] | None = None,
    ) -> None:
        self.shape = tuple(shape)
        self.dtype = str(dtype_name(dtype))
        self.device = device
        if strides is None:
            strides = [math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape))]
        self.strides = tuple(strides)
        if len(self.strides) != len(self.shape) or min(self.shape + self.strides, default=0) < 0:
            raise ValueError(f"no array has shape {self.shape} and strides {self.strides}")
        last = sum((length - 1) * step for length, step in zip(self.shape, strides, strict=True))
        item_size = 2 if self.dtype == "bfloat16" else np.dtype(self.dtype).itemsize
        size = 0 if 0 in self.shape else (last + 1) * item_size
        if size > np.iinfo(np.int64).max:
            raise MemoryError(f"an array of shape {self.shape} would take {size} bytes")
        self._memory = core.allocate(self.shape, self.strides, self.dtype, device, size)

    def numpy(self) -> NDArray[Any]:
        """A copy in host memory, in which bfloat16 becomes float32."""
        host = np.empty(self.shape, "float32" if self.dtype == "bfloat16" else self.dtype)
        core.copy(host, self, non_blocking=False)
        return host

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> Any:
        if stream not in _ORDERED_STREAMS:
            synchronize(self.device)
        return self._memory.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CUDA, self.device

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, device={self.device})"


def to_device(tensor: Any, device: int = 0) -> DeviceArray:
    """A dense copy on a CUDA device."""
    array = DeviceArray(tensor.shape, tensor.dtype, device)
    core.copy(array, tensor, non_blocking=False)
    return array


register_framework(
    DeviceArray,
    empty=lambda like, shape, dtype: DeviceArray(shape, dtype, like.device),
    current_stream=lambda _: 0,
)
