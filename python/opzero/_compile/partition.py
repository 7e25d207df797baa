"""Cuts a graph into regions that opzero runs and nodes that PyTorch runs, and joins them again."""

import functools
import itertools
import logging
import math
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node, map_arg

from opzero._compile.graphs import (
    Layout,
    Packed,
    Piece,
    aten,
    facts,
    is_item,
    is_number,
    is_op,
    is_view,
    mutates,
    redrawn_call,
    size_of,
)
from opzero._compile.lowerings import lowering_of
from opzero._compile.region import Region

_log = logging.getLogger("opzero")

_MAX_RANK = 8
_DTYPES = {
    *(torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.uint16, torch.uint32, torch.uint64),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
    *(torch.complex64, torch.complex128),
}
# A merge takes 16,384 calls, and a node is a few.
_MAX_NODES = 4096
# Fewer nodes than this are planned again too soon to be worth cutting up.
_FEW_NODES = 64
# A backward graph is cut into about this many regions, each with at least so many bytes of
# gradients, so that saved tensors are freed while the gradients grow.
_BACKWARD_REGIONS = 16
_FEW_BYTES = 16 << 20
_OTHER_DEVICE = "its tensors are on several devices"
_COPIES = {aten._to_copy.default, aten.copy.default, aten.copy_.default}


def _tensor_layouts(nodes: Iterable[Node]) -> list[Any]:
    return [facts(node).layouts[0] for node in nodes if not is_number(node)]


def _used_results(node: Node) -> list[Any]:
    has_several = isinstance(node.meta.get("val"), list | tuple)
    return _tensor_layouts(node.users) if has_several else list(facts(node).layouts)


def _fixed_bytes(node: Node) -> int:
    return sum(
        math.prod(layout.shape) * layout.dtype.itemsize
        for layout in _tensor_layouts([node])
        if layout and all(isinstance(size, int) for size in layout.shape)
    )


def _is_host_number(layout: Layout) -> bool:
    return not layout.shape and layout.device.type == "cpu"


def _crosses_devices(node: Node) -> bool:
    operands = [each for each in _tensor_layouts(node.all_input_nodes) if not _is_host_number(each)]
    return len({each.device for each in operands + _used_results(node)}) > 1


def _lack(node: Node) -> str | None:
    """Why opzero cannot run it, as far as shows before its sizes are known."""
    if call := redrawn_call(node):
        return f"a checkpoint must draw {call[0]} twice"
    if not is_op(node) or lowering_of(node.target) is None:
        return "opzero has no such operator"
    if not facts(node).is_foreseen:
        return "the shape of its result depends on the data"
    results = _used_results(node)
    if not results:
        return "nothing uses its results"
    for layout in results + _tensor_layouts(node.all_input_nodes):
        if layout is None:
            return "opzero takes only strided tensors that are not lazily conjugated"
        if layout.dtype not in _DTYPES:
            return f"opzero lacks {layout.dtype}"
        if layout.device.type not in ("cpu", "cuda"):
            return f"opzero lacks the device {layout.device.type}"
        if len(layout.shape) > _MAX_RANK:
            return f"opzero's highest rank is {_MAX_RANK}"
    if mutates(node) and node.args[0].op != "placeholder":
        return "it writes a part of a tensor"
    return _OTHER_DEVICE if _crosses_devices(node) else None


def _computes(node: Node, reason: str) -> bool:
    """Not if it only makes a view, a number or a check, or moves a tensor to another device."""
    # Not each of these has a `val`.
    if isinstance(node.target, torch._ops.HigherOrderOperator):
        return True
    is_transfer = node.target in _COPIES and reason == _OTHER_DEVICE
    makes_tensors = isinstance(node.meta.get("val"), torch.Tensor | list | tuple)
    return makes_tensors and not (is_item(node) or is_view(node) or is_transfer)


def _report(lacks: Mapping[Node, str], *, strict: bool) -> None:
    lines = {f"{node.target}: {why}" for node, why in lacks.items() if _computes(node, why)}
    if strict and lines:
        raise NotImplementedError(f"strict forbids PyTorch to run {'; '.join(sorted(lines))}")
    for line in sorted(lines):
        _log.warning("opzero leaves to PyTorch %s", line)


@dataclass(eq=False)
class _Step:
    # Nodes of one kind may share a region. None is for those that PyTorch runs.
    kind: tuple[torch.device, bool] | None
    nodes: list[Node] = field(default_factory=list)
    mutates: bool = False
    gradient_bytes: int = 0


class _Schedule:
    """The steps. A view that opzero can make is in none: each step makes those that it needs."""

    def __init__(self, piece: Piece, refused: Mapping[Node, str], *, is_backward: bool) -> None:
        self.lacks: dict[Node, str] = {}
        # For each such view, the other nodes that it is made from.
        self.behind: dict[Node, list[Node]] = {}
        for node in piece.nodes:
            if is_item(node):
                why = self.lacks.get(node.args[0])
            else:
                why = refused.get(node) or _lack(node)
            if why:
                self.lacks[node] = why
            elif is_view(node):
                self.behind[node] = self.reads(node)
        ours = [node for node in piece.nodes if node not in self.lacks and node not in self.behind]
        self._apart = self._rarely_dynamic(ours)
        outputs: list[Node] = []
        map_arg(piece.outputs, outputs.append)
        self.returned = set(self.roots(outputs))
        gradients = {
            node: _fixed_bytes(node) for node in ours if is_backward and node in self.returned
        }
        self._max_gradient_bytes = max(_FEW_BYTES, sum(gradients.values()) // _BACKWARD_REGIONS)
        self.steps: list[_Step] = []
        self.step_of: dict[Node, _Step] = {}
        for node in piece.nodes:
            if node not in self.behind:
                step = self.step_of[node.args[0]] if is_item(node) else self._step_for(node)
                step.nodes.append(node)
                step.mutates |= mutates(node)
                step.gradient_bytes += gradients.get(node, 0)
                self.step_of[node] = step

    def needs(self, node: Node) -> list[Node]:
        inputs = node.all_input_nodes
        if node in self.lacks:
            return inputs  # type: ignore[no-any-return]
        return [*inputs, *(source for each in [node, *inputs] for source in facts(each).sources)]

    def roots(self, nodes: Iterable[Node]) -> list[Node]:
        return [*dict.fromkeys(root for node in nodes for root in self.behind.get(node, [node]))]

    def reads(self, node: Node) -> list[Node]:
        return self.roots(self.needs(node))

    def _symbols(self, node: Node) -> set[Any]:
        """Those that its plan depends on."""
        numbers = [size_of(each.meta["val"]) for each in self.reads(node) if is_number(each)]
        return {symbol for number in numbers for symbol in getattr(number, "free_symbols", ())}

    def _rarely_dynamic(self, nodes: list[Node]) -> set[Node]:
        """Those with a size that few depend on, such as the length of a KV cache.

        They get regions of their own, so that a new size does not plan the others again.
        """
        symbols = {node: self._symbols(node) for node in nodes if len(nodes) >= _FEW_NODES}
        counts = Counter(itertools.chain.from_iterable(symbols.values()))
        rare = {symbol for symbol, count in counts.items() if 3 * count < len(nodes)}
        return {node for node in symbols if symbols[node] & rare}

    def _step_for(self, node: Node) -> _Step:
        kind = None if node in self.lacks else (_used_results(node)[0].device, node in self._apart)

        def has_room(step: _Step) -> bool:
            is_full = (
                len(step.nodes) >= _MAX_NODES or step.gradient_bytes >= self._max_gradient_bytes
            )
            return step.kind == kind and not is_full

        steps = self.steps
        if steps and has_room(steps[-1]):
            return steps[-1]
        # It may go before the last step, which then stays open.
        if steps and not (
            mutates(node)
            or steps[-1].mutates
            or any(self.step_of.get(each) is steps[-1] for each in self.reads(node))
        ):
            if len(steps) > 1 and has_room(steps[-2]):
                return steps[-2]
            last = steps[-1].kind
            if last is not None and (kind is None or kind[0] != last[0]):
                steps.insert(-1, _Step(kind))
                return steps[-2]
        steps.append(_Step(kind))
        return steps[-1]


class _Joiner:
    """Writes the graph that calls the regions, and PyTorch between them."""

    def __init__(self, piece: Piece, schedule: _Schedule, compile_: Callable[..., Any]) -> None:
        self._piece, self._schedule, self._compile = piece, schedule, compile_
        self._graph = Graph()
        self._attributes: dict[str, Any] = {}
        # With the list emptied, an input is freed after its last use.
        inputs = self._graph.placeholder("inputs")
        self._images = self._items(inputs, piece.inputs)
        self._graph.call_method("clear", (inputs,))
        self._order = {node: position for position, node in enumerate(piece.nodes)}
        # Regions that are alike, as each layer's are, share their plans.
        self._plans: dict[str, Any] = {}
        self._leaving = set(schedule.returned)
        for node, step in schedule.step_of.items():
            reads = schedule.reads(node)
            self._leaving.update(each for each in reads if schedule.step_of.get(each) is not step)

    def function(self) -> Callable[..., Any]:
        for step in self._schedule.steps:
            if step.kind is None:
                for node in step.nodes:
                    self._image(node)
            else:
                self._call_region(step, step.kind[0])
        self._graph.output(map_arg(tuple(self._piece.outputs), self._image))
        return GraphModule(self._attributes, self._graph).forward  # type: ignore[no-any-return]

    def _items(self, sequence: Node, nodes: Iterable[Node]) -> dict[Node, Node]:
        return {
            node: self._graph.call_function(operator.getitem, (sequence, position))
            for position, node in enumerate(nodes)
        }

    def _attribute(self, value: object) -> Node:
        name = f"attribute{len(self._attributes)}"
        self._attributes[name] = value
        return self._graph.get_attr(name)

    def _image(self, node: Node) -> Node:
        if node in self._images:
            return self._images[node]
        if node in self._piece.constants:
            value = self._piece.constants[node]
            image = self._attribute(value.for_pytorch if isinstance(value, Packed) else value)
        else:
            image = self._graph.call_function(
                node.target, *map_arg((node.args, node.kwargs), self._image)
            )
        self._images[node] = image
        return image

    def _region_of(self, step: _Step) -> Piece:
        nodes, inputs, constants = set(step.nodes), {}, {}
        pending = step.nodes[::-1]
        while pending:
            for each in self._schedule.needs(pending.pop()):
                if each in self._piece.constants:
                    constants[each] = self._piece.constants[each]
                elif each in self._schedule.behind and each not in nodes:
                    nodes.add(each)
                    pending.append(each)
                elif each not in nodes:
                    inputs[each] = is_number(each)
        return Piece(
            sorted(inputs, key=lambda node: not inputs[node]),
            sorted(nodes, key=self._order.__getitem__),
            [node for node in step.nodes if node in self._leaving and not mutates(node)],
            constants,
        )

    def _call_region(self, step: _Step, device: torch.device) -> None:
        piece = self._region_of(step)
        region = self._attribute(Region(piece, device, self._plans, self._compile))
        results = self._graph.call_method("run", (region, *map(self._image, piece.inputs)))
        self._images |= self._items(results, piece.outputs)
        for node in filter(mutates, step.nodes):
            self._images[node] = self._image(node.args[0])


def compile_piece(
    piece: Piece,
    refused: Mapping[Node, str] | None = None,
    *,
    strict: bool,
    is_backward: bool = False,
) -> Callable[..., Any]:
    """The function takes a list of the inputs, and empties it.

    `refused` has the nodes whose arguments opzero turned out not to take, and why.
    """
    schedule = _Schedule(piece, refused or {}, is_backward=is_backward)
    _report(schedule.lacks, strict=strict)
    return _Joiner(piece, schedule, functools.partial(compile_piece, strict=strict)).function()
