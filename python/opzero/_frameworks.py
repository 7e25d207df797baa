"""What DLPack does not say about a type of tensor: how to make one, and which stream it is on."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from opzero._native import core

# What a call with no tensor makes its result like.
DEFAULT_TENSOR = np.empty(0)

Empty = Callable[[Any, tuple[int, ...], str], Any]


@dataclass(frozen=True)
class Framework:
    empty: Empty
    current_stream: Callable[[Any], int] | None = None
    # Says why DLPack would misrepresent this tensor, if it would.
    check: Callable[[Any], str | None] | None = None
    # Another tensor on the same memory, if this one can let go of it, as by `x.data = y`.
    alias: Callable[[Any], object] | None = None


_registered: dict[type, Framework] = {}


def register_framework(
    tensor_type: type, empty: Empty, current_stream: Callable[[Any], int] | None = None
) -> None:
    """Teaches opzero another library's tensors, which must speak DLPack.

    `empty(like, shape, dtype)` makes one on the device of `like`. `current_stream(like)` gives the
    cudaStream_t to run on; without it that is CUDA's default stream.
    """
    _registered[tensor_type] = Framework(empty, current_stream)
    core.forget_frameworks()


def _empty_numpy(_: object, shape: tuple[int, ...], dtype: str) -> Any:
    if dtype == "bfloat16":
        raise TypeError("the result is bfloat16, which NumPy lacks; pass out= or a PyTorch tensor")
    return np.empty(shape, dtype)


def _empty_by_array_api(like: Any, shape: tuple[int, ...], dtype: str) -> Any:
    if not hasattr(like, "__array_namespace__"):
        raise TypeError(
            f"opzero cannot make a {type(like).__name__}; pass out=, or call register_framework"
        )
    namespace = like.__array_namespace__()
    return namespace.empty(shape, dtype=getattr(namespace, dtype), device=like.device)


def _pytorch(torch: Any) -> Framework:
    dtypes = {name: value for name, value in vars(torch).items() if isinstance(value, torch.dtype)}

    def empty(like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        # PyTorch parses a size by keyword much sooner.
        return like.new_empty(size=shape, dtype=dtypes[dtype])

    def current_stream(like: Any) -> int:
        return int(torch.cuda.current_stream(like.device).cuda_stream)

    def check(tensor: Any) -> str | None:
        if tensor.requires_grad and torch.is_grad_enabled():
            return "requires grad, which opzero does not record; use detach() or torch.no_grad()"
        if tensor.is_conj() or tensor.is_neg():
            return "is a lazy conjugate or negation; use resolve_conj() and resolve_neg()"
        return None

    return Framework(empty, current_stream, check, torch.Tensor.detach)


def framework_of(tensor_type: type) -> Framework | None:
    """What the extension calls when it first meets a type. None means that it is no tensor."""
    for base in tensor_type.__mro__:
        if base in _registered:
            return _registered[base]
    if issubclass(tensor_type, np.ndarray):
        return Framework(_empty_numpy)
    # A program that has a PyTorch tensor has imported it, and others need not.
    torch = sys.modules.get("torch")
    if torch is not None and issubclass(tensor_type, torch.Tensor):
        return _pytorch(torch)
    return Framework(_empty_by_array_api) if hasattr(tensor_type, "__dlpack__") else None
