"""Calls opzero on PyTorch's tensors, through the C++ driver of driver.h."""

import ctypes
from collections.abc import Sequence
from ctypes import POINTER, byref, c_char_p, c_double, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any, TypeAlias

import torch

# A float stands for an aclScalar, and a tuple for an aclIntArray.
Argument: TypeAlias = torch.Tensor | torch.dtype | float | int | tuple[int, ...]

# From acl/acl_base.h.
ACL_TYPES = {
    torch.float32: 0,
    torch.float16: 1,
    torch.int64: 9,
    torch.float64: 11,
    torch.bool: 12,
    torch.bfloat16: 27,
}
ACL_FORMAT_ND = 2


class RefusedError(Exception):
    """opzero returned a failure."""


class Calls(ctypes.Structure):
    """BenchCalls."""

    _fields_ = (
        ("name", c_char_p),
        ("words", POINTER(c_int64)),
        ("words_per_call", c_size_t),
        ("count", c_size_t),
    )


def words(values: Sequence[int]) -> "ctypes.Array[c_int64]":
    return (c_int64 * len(values))(*values)


class Driver:
    """One flavor, with a stream on its first device."""

    def __init__(self, path: Path) -> None:
        self._library = library = ctypes.CDLL(str(path.absolute()))
        array, size = POINTER(c_int64), c_size_t
        timed = [POINTER(Calls), c_int64, c_void_p, POINTER(c_double)]
        tensor = [array, size, c_int, array, c_int64, c_int, array, size, c_void_p]
        signatures: list[tuple[Any, Any, Any]] = [
            (library.aclCreateTensor, c_void_p, tensor),
            (library.aclCreateScalar, c_void_p, [c_void_p, c_int]),
            (library.aclCreateIntArray, c_void_p, [array, size]),
            (library.aclGetRecentErrMsg, c_char_p, []),
            (library.BenchKnows, ctypes.c_bool, [c_char_p, size]),
            (library.BenchBothPhases, c_int, timed),
            (library.BenchLaunches, c_int, timed),
        ]
        for function, result, parameters in signatures:
            function.restype, function.argtypes = result, parameters
        self._stream = c_void_p()
        self._require(library.aclrtSetDevice(0) == 0)
        self._require(library.aclrtCreateStream(byref(self._stream)) == 0)

    def prepare(self, operator: str, calls: Sequence[Sequence[Argument]]) -> Calls:
        """Makes the descriptors, which are never freed. The caller keeps the tensors alive."""
        name, arity = operator.encode(), len(calls[0])
        if not self._library.BenchKnows(name, arity):
            raise LookupError(f"driver.cc lists no {operator} with {arity} arguments")
        flat = [self._word(argument) for call in calls for argument in call]
        return Calls(name, words(flat), arity, len(calls))

    def time(self, calls: Calls, repeats: int, *, launch_only: bool) -> float:
        run = self._library.BenchLaunches if launch_only else self._library.BenchBothPhases
        seconds = c_double()
        self._require(run(byref(calls), repeats, self._stream, byref(seconds)) == 0)
        return seconds.value

    def _word(self, argument: Argument) -> int:
        if isinstance(argument, int):
            return argument
        if isinstance(argument, torch.dtype):
            return ACL_TYPES[argument]
        if isinstance(argument, float):
            value = c_double(argument)
            made = self._library.aclCreateScalar(byref(value), ACL_TYPES[torch.float64])
        elif isinstance(argument, tuple):
            made = self._library.aclCreateIntArray(words(argument), len(argument))
        else:
            shape, strides = words(argument.shape), words(argument.stride())
            dtype, address = ACL_TYPES[argument.dtype], argument.data_ptr()
            made = self._library.aclCreateTensor(
                shape, len(shape), dtype, strides, 0, ACL_FORMAT_ND, None, 0, address
            )
        self._require(made is not None)
        return int(made)

    def _require(self, succeeded: bool) -> None:
        if not succeeded:
            raise RefusedError(self._library.aclGetRecentErrMsg().decode())
