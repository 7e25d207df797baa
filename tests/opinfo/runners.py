"""Ways to call opzero's functions on PyTorch's CPU tensors. Each stands in for the module."""

from collections.abc import Callable
from typing import Any

import opzero
import torch
from torch.utils._pytree import tree_map_only


class Merged:
    """Makes each call in a merge of its own, so that its results are virtual at first."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return opzero.merged(getattr(opzero, name))


class OnDevice:
    """Copies the arguments to a CUDA device with their strides, and the results back."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            args, kwargs = tree_map_only(torch.Tensor, _uploaded, (args, kwargs))
            result = getattr(opzero, name)(*args, **kwargs)
            return tree_map_only(opzero.DeviceArray, _downloaded, result)

        return call


def _uploaded(tensor: torch.Tensor) -> Any:
    strides = tensor.stride()
    if 0 in strides or tensor.numel() == 0:
        return opzero.to_device(tensor.contiguous())
    return opzero.copy_(opzero.DeviceArray(tensor.shape, tensor.dtype, strides=strides), tensor)


def _downloaded(array: opzero.DeviceArray) -> torch.Tensor:
    return opzero.copy_(torch.empty(array.shape, dtype=getattr(torch, array.dtype)), array)
