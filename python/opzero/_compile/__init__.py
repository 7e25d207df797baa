"""The back end for `torch.compile`, which finds it through the package's entry point.

AOTAutograd gives a graph of ATen ops. `partition` cuts it into regions that opzero runs and nodes
that PyTorch runs, and each `region` records its nodes' `lowerings` once for each set of sizes.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._functorch.aot_autograd import aot_module_simplified
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import GraphModule

from opzero._compile import rewrites
from opzero._compile.decompositions import decompositions
from opzero._compile.freezing import frozen, weight_positions
from opzero._compile.graphs import Piece
from opzero._compile.partition import compile_piece

OPTIONS = ("freeze", "strict")


def _check(mode: str | None, options: Mapping[str, object]) -> None:
    if mode is not None:
        raise ValueError(f"opzero's back end has no mode {mode!r}; its options are {OPTIONS}")
    for name, value in options.items():
        if name not in OPTIONS:
            raise ValueError(f"opzero's back end has no option {name!r}, only {OPTIONS}")
        if not isinstance(value, bool):
            raise TypeError(f"the option {name} is {value!r}, but must be True or False")


def _boxed(function: Callable[..., Any]) -> Callable[[list[Any]], Any]:
    def call(arguments: list[Any]) -> Any:
        return function(arguments)

    call._boxed_call = True  # type: ignore[attr-defined]
    return call


def _decline_donated_buffers() -> None:
    """opzero never overwrites a saved tensor, and a graph that may do so refuses `retain_graph`."""
    context = torch._guards.TracingContext.try_get()
    if context and context.fw_metadata and context.fw_metadata.bw_donated_idxs:
        context.fw_metadata.bw_donated_idxs.clear()


def compilers(*, strict: bool, weights: Sequence[int] = ()) -> dict[str, Any]:
    """What AOTAutograd needs. `weights` are the positions of the inputs to freeze."""
    compile_ = functools.partial(compile_piece, strict=strict)

    def for_training(
        module: GraphModule, _: object, *, is_backward: bool = False
    ) -> Callable[[list[Any]], Any]:
        _decline_donated_buffers()
        rewrites.unwrap_attentions(module.graph)
        # A backward pass may run inside another compiled function.
        return _boxed(torch.compiler.disable(compile_(Piece.of(module), is_backward=is_backward)))

    def for_inference(module: GraphModule, _: object) -> Callable[[list[Any]], Any]:
        rewrites.share_attention_heads(module.graph)
        rewrites.update_inputs_in_place(module.graph)
        return _boxed(frozen(module, weights, compile_) if weights else compile_(Piece.of(module)))

    def split(joint: GraphModule, *args: Any, **kwargs: Any) -> Any:
        rewrites.mark_boolean_masks(joint.graph)
        return min_cut_rematerialization_partition(joint, *args, **kwargs)

    return {
        "fw_compiler": for_training,
        "bw_compiler": functools.partial(for_training, is_backward=True),
        "inference_compiler": for_inference,
        "partition_fn": split,
        "decompositions": decompositions(),
        "keep_inference_input_mutations": True,
    }


def backend(
    module: GraphModule,
    examples: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, object] | None = None,
) -> Any:
    """Compiles one of Dynamo's graphs. docs/compile.md has the options."""
    options = options or {}
    _check(mode, options)
    # Compiled autograd passes lists of tensors.
    if any(isinstance(example, list | tuple | dict) for example in examples):
        again = functools.partial(backend, options=options)
        return torch._dynamo.utils.flatten_graph_inputs(module, examples, again)
    weights = weight_positions(module, examples) if options.get("freeze") else ()
    settings = compilers(strict=bool(options.get("strict")), weights=weights)
    return aot_module_simplified(module, examples, **settings)
