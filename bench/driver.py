"""Calls opzero on PyTorch's tensors, through the C++ driver of driver.h."""

import ctypes
from collections import defaultdict
from collections.abc import Callable, Sequence
from ctypes import POINTER, byref, c_char_p, c_double, c_int, c_int64, c_size_t, c_void_p
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any, TypeAlias

import torch


class Double(float):
    """A parameter that is a plain double."""


@dataclass(frozen=True)
class TensorList:
    members: Sequence[torch.Tensor]


@dataclass(frozen=True)
class Nibbles:
    """The int4 matrix whose columns are the dense rows of these bytes."""

    packed: torch.Tensor


# Any other float stands for an aclScalar, a tuple for an aclIntArray and a list for an
# aclBoolArray. A string names a virtual tensor, and bytes are text.
Argument: TypeAlias = (
    torch.Tensor
    | TensorList
    | Nibbles
    | torch.dtype
    | float
    | int
    | tuple[int, ...]
    | list[bool]
    | str
    | bytes
    | None
)
# An operator's name, and then its arguments.
Call: TypeAlias = tuple[Argument, ...]

# From acl/acl_base.h.
ACL_TYPES = {
    torch.float32: 0,
    torch.float16: 1,
    torch.int8: 2,
    torch.int64: 9,
    torch.float64: 11,
    torch.bool: 12,
    torch.bfloat16: 27,
}
ACL_INT4 = 29
ACL_FORMAT_ND = 2


class RefusedError(Exception):
    """opzero returned a failure."""


class Mode(IntEnum):
    """BenchMode."""

    EACH = 0
    MERGED = 1
    LAUNCH_ONLY = 2


class Stores(IntEnum):
    """BenchStores."""

    NONE = 0
    CACHED = 1
    STREAMED = 2


class BenchCall(ctypes.Structure):
    _fields_ = (("op", c_int64), ("words", POINTER(c_int64)))


def words(values: Sequence[int]) -> "ctypes.Array[c_int64]":
    return (c_int64 * len(values))(*values)


class Driver:
    """One flavor, with a stream on its first device."""

    def __init__(self, path: Path) -> None:
        self._library = library = ctypes.CDLL(str(path.absolute()))
        array, size = POINTER(c_int64), c_size_t
        tensor = [array, size, c_int, array, c_int64, c_int, array, size, c_void_p]
        signatures: list[tuple[Any, Any, Any]] = [
            (library.aclCreateTensor, c_void_p, tensor),
            (library.aclCreateTensorList, c_void_p, [array, size]),
            (library.aclCreateScalar, c_void_p, [c_void_p, c_int]),
            (library.aclCreateIntArray, c_void_p, [array, size]),
            (library.aclCreateBoolArray, c_void_p, [c_char_p, size]),
            (library.aclGetRecentErrMsg, c_char_p, []),
            (library.opzCreateInferredTensor, c_void_p, []),
            (library.BenchFind, c_int64, [c_char_p, size]),
            (library.BenchRun, c_int, [POINTER(BenchCall), size, c_int, c_int64, c_void_p, array]),
        ]
        for function, result, parameters in signatures:
            function.restype, function.argtypes = result, parameters
        self._texts: dict[bytes, ctypes.Array[ctypes.c_char]] = {}
        self._stream = c_void_p()
        self._require(library.aclrtSetDevice(0) == 0)
        self._require(library.aclrtCreateStream(byref(self._stream)) == 0)

    def prepare(self, calls: Sequence[Call], mode: Mode) -> Callable[[int], int]:
        """Gives what runs the calls so many times, waits, and returns the workspace's size.

        The descriptors are never freed. The caller keeps the tensors alive.
        """
        virtual: dict[str, int] = defaultdict(self._library.opzCreateInferredTensor)
        prepared = (BenchCall * len(calls))()
        for call, (name, *arguments) in zip(prepared, calls, strict=True):
            call.op = self._library.BenchFind(str(name).encode(), len(arguments))
            if call.op < 0:
                raise LookupError(f"driver.cc lists no {name!s} with {len(arguments)} arguments")
            call.words = words([self._word(argument, virtual) for argument in arguments])
        size = c_int64()

        def run(repeats: int) -> int:
            status = self._library.BenchRun(prepared, len(calls), mode, repeats, self._stream, size)
            self._require(status == 0)
            return size.value

        return run

    def prepare_case(self, calls: Sequence[Call], launch_only: bool) -> Callable[[int], int]:
        """As `prepare`, with several calls merged."""
        mode = Mode.MERGED if len(calls) > 1 else Mode.EACH
        return self.prepare(calls, Mode.LAUNCH_ONLY if launch_only else mode)

    def move_bytes(self, memory: torch.Tensor, inputs: int, stores: Stores, repeats: int) -> None:
        """See limits.h. Each row of `memory` is an array."""
        address, length = c_void_p(memory.data_ptr()), c_int64(memory.shape[1])
        self._library.BenchMoveBytes(address, length, inputs, stores, c_int64(repeats))

    def multiply_add(self, operations: int) -> None:
        self._library.BenchMultiplyAdd(c_int64(operations))

    def keep_to_avx2(self) -> None:
        self._library.BenchKeepToAvx2()

    def _word(self, argument: Argument, virtual: dict[str, int]) -> int:
        if argument is None:
            return 0
        if isinstance(argument, Double):
            return c_int64.from_buffer(c_double(argument)).value
        if isinstance(argument, str):
            return virtual[argument]
        if isinstance(argument, bytes):
            text = self._texts.setdefault(argument, ctypes.create_string_buffer(argument))
            return ctypes.addressof(text)
        if isinstance(argument, int):
            return argument
        if isinstance(argument, torch.dtype):
            return ACL_TYPES[argument]
        if isinstance(argument, float):
            value = c_double(argument)
            made = self._library.aclCreateScalar(byref(value), ACL_TYPES[torch.float64])
        elif isinstance(argument, list):
            made = self._library.aclCreateBoolArray(bytes(argument), len(argument))
        elif isinstance(argument, tuple):
            made = self._library.aclCreateIntArray(words(argument), len(argument))
        elif isinstance(argument, TensorList):
            members = [self._word(member, virtual) for member in argument.members]
            made = self._library.aclCreateTensorList(words(members), len(members))
        elif isinstance(argument, Nibbles):
            columns, depth = len(argument.packed), 2 * argument.packed.shape[1]
            made = self._describe(argument.packed, ACL_INT4, (depth, columns), (1, depth))
        else:
            dtype = ACL_TYPES[argument.dtype]
            made = self._describe(argument, dtype, argument.shape, argument.stride())
        self._require(made is not None)
        return int(made)

    def _describe(
        self, memory: torch.Tensor, dtype: int, shape: Sequence[int], strides: Sequence[int]
    ) -> Any:
        view = words(shape), len(shape), dtype, words(strides), 0
        return self._library.aclCreateTensor(*view, ACL_FORMAT_ND, None, 0, memory.data_ptr())

    def _require(self, succeeded: bool) -> None:
        if not succeeded:
            raise RefusedError(self._library.aclGetRecentErrMsg().decode())
