"""Runs several calls as one executor, in which they fuse."""

import functools
import types
from collections.abc import Callable
from typing import Any, Generic, Literal, ParamSpec, Self, TypeVar

from opzero._native import core
from opzero._operators import assign_
from opzero._types import Tensor

_P = ParamSpec("_P")
_R = TypeVar("_R")


class Merge:
    """The calls that a thread makes inside a `with` block, which run together when it ends."""

    def __init__(self, like: Tensor | None = None, *, run: bool = True) -> None:
        self._calls = core.Merge(like)
        self._runs_at_end = run

    def __enter__(self) -> Self:
        self._calls.begin()
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._calls.end(abandon=error_type is not None)
        if error_type is None and self._runs_at_end:
            self.run()

    def keep(self, value: _R) -> _R:
        """Gives memory to a virtual tensor, or to each in tuples, lists and dicts.

        It holds the value as it is now, but only once the block has ended.
        """
        kept: Any = value
        if isinstance(value, core.Virtual):
            kept = assign_(self._calls.empty_like(value), value)
        elif isinstance(value, dict):
            kept = {key: self.keep(entry) for key, entry in value.items()}
        elif isinstance(value, tuple | list):
            kept = getattr(value, "_make", type(value))(map(self.keep, value))
        return kept  # type: ignore[no-any-return]

    def run(self) -> None:
        """Runs the calls again, on the same memory."""
        self._calls.run()

    def describe(self, format: Literal["text", "dot"] = "text") -> str:
        """The recorded ops and their kernels, as text or for Graphviz."""
        return self._calls.describe(format)

    @property
    def launch_count(self) -> int:
        return self._calls.launch_count()

    @property
    def workspace_size(self) -> int:
        return self._calls.workspace_size()


def merge(like: Tensor | None = None, *, run: bool = True) -> Merge:
    """A block in which calls are only recorded, and results without `out=` are virtual.

    The device and the kind of tensor that `keep` makes are those of `like`, or of the first call.
    """
    return Merge(like, run=run)


class MergedFunction(Generic[_P, _R]):
    """A function whose calls are merged, and which keeps what it returns."""

    def __init__(self, function: Callable[_P, _R]) -> None:
        self._function = function
        functools.update_wrapper(self, function)

    def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        if core.is_merging():
            return self._function(*args, **kwargs)
        calls, result = self._record(*args, **kwargs)
        calls.run()
        return result

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None:
            return self
        return MergedFunction(types.MethodType(self._function, instance))

    def plan(self, *args: _P.args, **kwargs: _P.kwargs) -> Merge:
        """What a call would run."""
        return self._record(*args, **kwargs)[0]

    def _record(self, *args: _P.args, **kwargs: _P.kwargs) -> tuple[Merge, _R]:
        arguments: tuple[Any, ...] = (*args, *kwargs.values())
        like = next((value for value in arguments if hasattr(value, "__dlpack__")), None)
        with Merge(like, run=False) as calls:
            return calls, calls.keep(self._function(*args, **kwargs))


def merged(function: Callable[_P, _R]) -> MergedFunction[_P, _R]:
    """Merges the calls that a function makes. Inside another merge, they join that one."""
    return MergedFunction(function)
