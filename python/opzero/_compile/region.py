"""A run of nodes that opzero plans once for each set of sizes, and then replays in one call."""

import functools
import itertools
import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node, map_arg
from torch.types import py_sym_types

import opzero
from opzero._compile.attention import ONLY_HIDES
from opzero._compile.call import REFUSALS, Call, Result, Value, require
from opzero._compile.graphs import (
    Packed,
    Piece,
    Sizes,
    aten,
    facts,
    is_item,
    is_number,
    is_view,
    mutates,
    named_arguments,
    size_of,
    with_views,
)
from opzero._compile.lowerings import lowering_of
from opzero._compile.sampling import DRAWING_OPS
from opzero._compile.views import dense_order
from opzero._types import dtype_name

_log = logging.getLogger("opzero")

# How many sets of sizes a region keeps plans for, and how many plans for each. Those differ in the
# strides of an input that no guard covers.
MAX_SIZES = 64
MAX_STRIDES = 4

_SYMBOL = re.compile(r"\b[su]\d+\b")
_BY_ADDRESS = {aten.as_strided.default, aten.as_strided_scatter.default}


class _RefusedError(Exception):
    def __init__(self, reasons: dict[Node, str]) -> None:
        self.reasons = reasons


def _may_fault(node: Node) -> bool:
    """As for a bad index. A gradient's indices have passed the forward op."""
    if is_item(node) or "backward" in node.target.__name__:
        return False
    return node.target is aten.multinomial.default or any(
        argument.name in ("index", "indices", "target") and "Tensor" in str(argument.type)
        for argument in node.target._schema.arguments
    )


def _spelling(piece: Piece) -> tuple[str, dict[Node, Node]]:
    """A text that only equal functions share, and for each repeated node the first like it."""
    names = {node: f"%{i}" for i, node in enumerate([*piece.inputs, *piece.nodes])}
    names |= {node: f"@{id(value)}" for node, value in piece.constants.items()}
    lines = [
        repr(size_of(node.meta["val"]) if is_number(node) else facts(node).layouts)
        for node in piece.inputs
    ]
    firsts: dict[str, Node] = {}
    twins, outputs = {}, set(piece.outputs)
    for node in piece.nodes:
        arguments = map_arg((node.args, node.kwargs), names.__getitem__)
        layouts = facts(node).layouts
        lines.append(f"{node.target} {arguments} {node.meta.get(ONLY_HIDES)} {layouts}")
        if mutates(node):
            firsts.clear()
        elif len(layouts) == 1 and node.target not in DRAWING_OPS and node not in outputs:
            first = firsts.setdefault(lines[-1], node)
            if first is not node:
                twins[node], names[node] = first, names[first]
    text = "\n".join([*lines, *(names[node] for node in piece.outputs)])
    # Each layer's cache has a symbol of its own.
    symbols: dict[str, str] = {}
    return _SYMBOL.sub(lambda name: symbols.setdefault(name[0], f"${len(symbols)}"), text), twins


class _Recording:
    """Lowers a region's nodes inside `opzero.record`."""

    def __init__(
        self, piece: Piece, twins: dict[Node, Node], sizes: Sizes, values: dict[Node, Any]
    ) -> None:
        self._piece, self._twins, self._sizes, self._values = piece, twins, sizes, values
        self._memories: dict[Node, Value] = {}
        self.refusals: dict[Node, str] = {}

    def __call__(self, key: Value, *tensors: Value) -> None:
        """The tensors are the region's inputs and then its outputs."""
        inputs = [node for node in self._piece.inputs if not is_number(node)]
        self._values.update(zip(inputs, tensors, strict=False))
        self._memories.update(zip(self._piece.outputs, tensors[len(inputs) :], strict=True))
        counter = itertools.count()

        def sequence() -> dict[str, Any]:
            return {"seed": key[:1], "offset": key[1:], "more": next(counter)}

        values = self._values
        for node in self._piece.nodes:
            if node in self._twins:
                values[node] = values[self._twins[node]]
            elif is_item(node):
                values[node] = values[node.args[0]][node.args[1]]
            else:
                values[node] = self._value_of(node, sequence)
        if self.refusals:
            raise _RefusedError(self.refusals)

    def _value_of(self, node: Node, sequence: Callable[[], dict[str, Any]]) -> Any:
        has_several = isinstance(node.meta["val"], list | tuple)
        holders = {user.args[1]: user for user in node.users} if has_several else {0: node}
        results: list[Any] = []
        for position, layout in enumerate(facts(node).layouts):
            if layout is None:
                results.append(None)
                continue
            shape, holder = self._sizes.of(layout.shape), holders.get(position)
            is_used = holder is not None and 0 not in shape
            memory = self._memories.get(holder)
            results.append(Result(shape, str(dtype_name(layout.dtype)), is_used, memory))
        args, kwargs = map_arg((node.args, node.kwargs), self._values.__getitem__)
        arguments = named_arguments(node.target, args, kwargs)
        try:
            for holder in holders.values():
                self._check_memory(holder)
            values = self._lowered(Call(node, arguments, results, self._sizes, sequence))
        except REFUSALS as error:
            # The rest is recorded all the same, so that one try finds every refusal.
            self.refusals[node] = str(error)
            values = [result and _zeros(result) for result in results]
        return values if has_several else values[0]

    def _check_memory(self, node: Node) -> None:
        if node not in self._memories:
            return
        layout: Any = facts(node).layouts[0]
        order = dense_order(self._sizes.of(layout.shape), self._sizes.of(layout.strides))
        if order is None or layout.offset != 0:
            readers = {user.target for view in with_views(node) for user in view.users}
            require(not readers & _BY_ADDRESS, "the rest of a storage, which as_strided may read")

    @staticmethod
    def _lowered(call: Call) -> list[Value]:
        node, results = call.node, call.results
        if not any(result and result.is_used for result in results):
            return [result and _zeros(result) for result in results]
        lowering: Any = lowering_of(node.target)
        values = lowering(call, *call.arguments.values())
        values = values if isinstance(values, list) else [values]
        if is_view(node) or mutates(node):
            return values
        given = dict(enumerate(values))
        return [_fitted(given.get(i), result) for i, result in enumerate(results)]


def _zeros(result: Result) -> Value:
    return opzero.full(result.shape, 0, result.dtype)


def _fitted(value: Value, result: Result | None) -> Value:
    if result is None or not result.is_used:
        return _zeros(result) if result and 0 in result.shape else None
    require(value is not None, "one of the results")
    return value if value is result.written_to else result.holding(value)


@dataclass(frozen=True)
class _Plan:
    replay: Any
    # One for each output.
    allocators: list[Callable[[], torch.Tensor]]


class Region:
    def __init__(
        self,
        piece: Piece,
        device: torch.device,
        shared_plans: dict[str, Any],
        compile_: Callable[[Piece, dict[Node, str]], Callable[..., Any]],
    ) -> None:
        """The piece's first inputs are its numbers. `compile_` cuts it up further."""
        self._piece, self._device, self._compile = piece, device, compile_
        self._number_count = sum(map(is_number, piece.inputs))
        self._draws = any(node.target in DRAWING_OPS for node in piece.nodes)
        # A CUDA kernel's fault is reported only to a wait of opzero's own.
        self._waits = device.type == "cuda" and any(map(_may_fault, piece.nodes))
        self._has_host_numbers = any(
            layout and layout.device != device
            for node in piece.inputs
            for layout in facts(node).layouts
        )
        text, self._twins = _spelling(piece)
        lists = functools.lru_cache(MAX_SIZES)(lambda *_: [])
        self._plans_for: Callable[..., list[_Plan]] = shared_plans.setdefault(text, lists)
        self._unused_key: torch.Tensor | None = None
        # What runs in its place once opzero has refused some of its nodes.
        self._parts: Callable[..., Any] | None = None

    def run(self, *inputs: Any) -> Sequence[torch.Tensor]:
        if self._parts is not None:
            return self._parts([*inputs])  # type: ignore[no-any-return]
        numbers, tensors = inputs[: self._number_count], inputs[self._number_count :]
        if self._has_host_numbers:
            tensors = tuple(tensor.to(self._device) for tensor in tensors)
        # As text, -0.0 is not 0.0, and NaN is NaN.
        plans = self._plans_for(repr(numbers), torch.get_num_threads())
        if not plans and not self._add_plan(plans, numbers, tensors):
            return self.run(*inputs)
        key = self._key()
        for plan in plans:
            outputs = [allocate() for allocate in plan.allocators]
            if plan.replay.try_call(key, *tensors, *outputs) is not NotImplemented:
                break
        else:
            plan = self._add_plan(plans, numbers, tensors)
            if plan is None:
                return self.run(*inputs)
            outputs = [allocate() for allocate in plan.allocators]
            plan.replay(key, *tensors, *outputs)
        if self._waits and not torch.cuda.is_current_stream_capturing():
            opzero.synchronize(self._device.index)
        return outputs

    def _new_key(self) -> torch.Tensor:
        return torch.empty(2, dtype=torch.int64, device=self._device)

    def _key(self) -> torch.Tensor:
        """The seed and offset of its random numbers. It also tells a replay the device."""
        if self._draws:
            return self._new_key().random_()
        if self._unused_key is None:
            self._unused_key = self._new_key()
        return self._unused_key

    def _add_plan(
        self, plans: list[_Plan], numbers: Sequence[Any], tensors: Sequence[torch.Tensor]
    ) -> Any:
        try:
            plan = self._plan(numbers, tensors)
        except _RefusedError as error:
            self._parts = self._compile(self._piece, error.reasons)
            return None
        plans[:] = [*plans[1 - MAX_STRIDES :], plan]
        return plan

    def _plan(self, numbers: Sequence[Any], tensors: Sequence[torch.Tensor]) -> _Plan:
        piece = self._piece
        values = dict(zip(piece.inputs, numbers, strict=False))
        sizes = Sizes(
            {
                size_of(node.meta["val"]): number
                for node, number in values.items()
                if isinstance(node.meta["val"], py_sym_types)
            }
        )
        for node, value in piece.constants.items():
            values[node] = value.for_opzero if isinstance(value, Packed) else value.to(self._device)
        layouts: list[Any] = [facts(node).layouts[0] for node in piece.outputs]
        allocators: list[Callable[[], torch.Tensor]] = [
            functools.partial(
                torch.empty_strided,
                sizes.of(layout.shape),
                sizes.of(layout.strides),
                dtype=layout.dtype,
                device=layout.device,
            )
            for layout in layouts
        ]
        outputs = [allocate() for allocate in allocators]
        recording = _Recording(piece, self._twins, sizes, values)
        try:
            replay = opzero.record(recording, self._new_key(), *tensors, *outputs)
        except REFUSALS as error:
            raise _RefusedError(dict.fromkeys(piece.nodes, str(error))) from error
        if _log.isEnabledFor(logging.DEBUG):
            _log.debug("opzero planned %s", replay.describe())
        return _Plan(replay, allocators)
