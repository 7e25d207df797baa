"""Takes a model's weights as constants: folds what follows from them, and packs the matrices."""

import itertools
import operator
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._functorch._aot_autograd.descriptors import PlainAOTInput
from torch.fx import Graph, GraphModule, Node, map_arg

import opzero
from opzero._compile.graphs import (
    Packed,
    Piece,
    aten,
    is_item,
    is_op,
    is_random,
    mutates,
    with_views,
)
from opzero._compile.rewrites import calls_of, is_call

# The position of each one's weight.
_PRODUCTS = {aten.mm.default: 1, aten.addmm.default: 2, aten.convolution.default: 1}
_PACKED_DTYPES = (torch.float32, torch.float16, torch.bfloat16)
_version = operator.attrgetter("_version")


def weight_positions(module: GraphModule, examples: Sequence[Any]) -> list[int]:
    """Those of the parameters and buffers among the inputs of Dynamo's graph."""

    def is_buffer(node: Node) -> bool:
        return "._buffers[" in getattr(getattr(node, "_dynamo_source", None), "name", "")

    inputs = zip(module.graph.find_nodes(op="placeholder"), examples, strict=True)
    return [
        position
        for position, (node, example) in enumerate(inputs)
        if isinstance(example, torch.nn.Parameter) or is_buffer(node)
    ]


def _is_weight(node: Node, positions: set[int]) -> bool:
    source = node.meta.get("desc")
    if not (isinstance(source, PlainAOTInput) and source.idx in positions):
        return False
    is_written = any(mutates(user) and user.args[0] is node for user in node.users)
    return not is_written and all(isinstance(size, int) for size in node.meta["val"].shape)


def _constant_nodes(graph: Graph, weights: Sequence[Node]) -> set[Node]:
    """The nodes that follow from the weights alone, and whose memory no caller gets."""
    constants = {*weights, *graph.find_nodes(op="get_attr")}
    output = graph.output_node()
    for node in graph.nodes:
        is_ours = node.target in (_normalized_weight, _normalized_bias, _packed)
        is_pure = is_op(node) and node.target.namespace in ("aten", "prims")
        if not (
            is_ours or is_item(node) or (is_pure and not mutates(node) and not is_random(node))
        ):
            continue
        value = node.meta.get("val")
        results = value if isinstance(value, list | tuple) else [value]
        holders = list(node.users) if results is value else [node]
        if (
            constants.issuperset(node.all_input_nodes)
            and all(isinstance(x, Tensor) and not x._has_symbolic_sizes_strides for x in results)
            and not any(output in view.users for each in holders for view in with_views(each))
        ):
            constants.add(node)
    return constants


def _factor(gamma: Tensor | None, variance: Tensor, eps: float) -> Tensor:
    return (variance.double() + eps).rsqrt() * (1 if gamma is None else gamma)


def _normalized_weight(
    weight: Tensor, gamma: Tensor | None, variance: Tensor, eps: float
) -> Tensor:
    factor = _factor(gamma, variance, eps).to(torch.promote_types(weight.dtype, torch.float32))
    return (weight * factor.view(-1, *[1] * (weight.ndim - 1))).to(weight.dtype)


def _normalized_bias(weight: Tensor, bias: Tensor | None, *norm: Any) -> Tensor:
    gamma, beta, mean, variance, eps = norm
    centred = (0 if bias is None else bias) - mean.double()
    return (centred * _factor(gamma, variance, eps) + (0 if beta is None else beta)).to(
        weight.dtype
    )


def _packed(weight: Tensor) -> Packed:
    return Packed(opzero.pack(weight), weight)


def _insert(before: Node, value: Tensor, function: Callable[..., Any], *args: Any) -> Node:
    with before.graph.inserting_before(before):
        node = before.graph.call_function(function, args)
    node.meta["val"] = value
    return node


def _fold_batch_norms(graph: Graph, constants: set[Node]) -> None:
    for norm in calls_of(graph, aten._native_batch_norm_legit_no_training.default):
        convolution, gamma, beta, mean, variance, _, eps = norm.args
        if not is_call(convolution, aten.convolution.default) or len(convolution.users) > 1:
            continue
        x, weight, bias, *settings = convolution.args
        is_transposed, results = settings[3], list(norm.users)
        operands = {weight, bias, gamma, beta, mean, variance} - {None}
        if is_transposed or not operands <= constants or [each.args[1] for each in results] != [0]:
            continue
        like = weight.meta["val"]
        weights = _insert(norm, like, _normalized_weight, weight, gamma, variance, eps)
        statistics = gamma, beta, mean, variance, eps
        biases = _insert(
            norm, like.new_empty(len(like)), _normalized_bias, weight, bias, *statistics
        )
        folded = _insert(
            norm, results[0].meta["val"], convolution.target, x, weights, biases, *settings
        )
        results[0].replace_all_uses_with(folded)
        for node in (results[0], norm, convolution):
            graph.erase_node(node)


def _pack_weights(graph: Graph, constants: set[Node]) -> None:
    packed: dict[Node, Node] = {}
    for node in graph.nodes:
        if node.target not in _PRODUCTS or node in constants:
            continue
        position = _PRODUCTS[node.target]
        weight = node.args[position]
        # A convolution gains only if it is not transposed, and has one group.
        gains = node.target is not aten.convolution.default or node.args[6::2] == (False, 1)
        like = weight.meta["val"]
        is_packable = like.dtype in _PACKED_DTYPES and like.device.type in ("cpu", "cuda")
        if gains and weight in constants and is_packable and like.numel() > 0:
            if weight not in packed:
                packed[weight] = _insert(node, like, _packed, weight)
            node.update_arg(position, packed[weight])


class _Model(NamedTuple):
    """The graph, for one set of weights."""

    function: Callable[..., Any]
    # An inference tensor has no version.
    are_versioned: list[bool]
    state: list[int]
    # They drop this when a weight is freed, after which another may have its id.
    watchers: list[Any]


def _state(weights: Sequence[Tensor], are_versioned: list[bool]) -> list[int]:
    versions = map(_version, itertools.compress(weights, are_versioned))
    return [*versions, *map(Tensor.data_ptr, weights)]


class _Frozen:
    """Dynamo shares a graph among all models of a class, so their weights tell them apart."""

    def __init__(
        self, piece: Piece, weights: set[Node], constants: set[Node], compile_: Callable[..., Any]
    ) -> None:
        self._piece, self._compile = piece, compile_
        self._are_weights = [node in weights for node in piece.inputs]
        self._are_others = [node not in weights for node in piece.inputs]
        self._folded = [node for node in piece.nodes if node in constants]
        # A fill or a range costs less as a part of its reader than read from memory.
        kept = {node for node in self._folded if not node.all_input_nodes}
        self._nodes = [node for node in piece.nodes if node not in constants or node in kept]
        self._models: dict[tuple[int, ...], _Model] = {}

    def __call__(self, inputs: list[Any]) -> Any:
        weights = list(itertools.compress(inputs, self._are_weights))
        key = tuple(map(id, weights))
        model = self._models.get(key)
        if model is None or model.state != _state(weights, model.are_versioned):
            models = self._models
            models.pop(key, None)
            are_versioned = [not weight.is_inference() for weight in weights]
            model = models[key] = _Model(
                self._compiled(weights),
                are_versioned,
                _state(weights, are_versioned),
                [weakref.ref(weight, lambda _: models.pop(key, None)) for weight in weights],
            )
        return model.function([*itertools.compress(inputs, self._are_others)])

    def _compiled(self, weights: list[Tensor]) -> Any:
        piece = self._piece
        values = dict(piece.constants)
        # Not the weights themselves, which must be free to die.
        given = itertools.compress(piece.inputs, self._are_weights)
        values.update(zip(given, (weight.data for weight in weights), strict=True))
        for node in self._folded:
            args, kwargs = map_arg((node.args, node.kwargs), values.__getitem__)
            values[node] = node.target(*args, **kwargs)
        read = {each for node in self._nodes for each in node.all_input_nodes}
        map_arg(piece.outputs, read.add)
        constants = {node: values[node] for node in read.difference(self._nodes) & values.keys()}
        nodes = [node for node in self._nodes if node in read or node not in values]
        inputs = list(itertools.compress(piece.inputs, self._are_others))
        return self._compile(Piece(inputs, nodes, piece.outputs, constants))


def frozen(
    module: GraphModule, positions: Sequence[int], compile_: Callable[[Piece], Callable[..., Any]]
) -> Callable[..., Any]:
    graph, given = module.graph, set(positions)
    weights = [node for node in graph.find_nodes(op="placeholder") if _is_weight(node, given)]
    _fold_batch_norms(graph, _constant_nodes(graph, weights))
    _pack_weights(graph, _constant_nodes(graph, weights))
    return _Frozen(Piece.of(module), set(weights), _constant_nodes(graph, weights), compile_)
