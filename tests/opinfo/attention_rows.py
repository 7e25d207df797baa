"""The rows of attention's later versions, on packed batches that are causal from the end."""

import itertools
from functools import partial
from typing import Any

import torch
from row import Function, adapted, formula, row
from torch import Tensor
from torch.testing._internal.opinfo.core import SampleInput

SCALE = 0.25
Lengths = tuple[list[int], list[int]]


def packed(q: Tensor, k: Tensor, v: Tensor, sink: Any, lengths: Lengths) -> tuple[Tensor, Tensor]:
    """The result and the logarithms, in float64."""
    queries, keys = (torch.tensor(n) for n in lengths)
    rows, columns = (torch.repeat_interleave(n) for n in (queries, keys))
    to_end = [
        n.cumsum(0)[at] - torch.arange(len(at)) for n, at in ((queries, rows), (keys, columns))
    ]
    hidden = (rows[:, None] != columns) | (to_end[1] < to_end[0][:, None])
    k, v = (x.double().repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = torch.einsum("qnd,knd->qnk", q.double(), k) * SCALE
    scores = scores.masked_fill(hidden[:, None], -torch.inf)
    lse = scores.logsumexp(-1, keepdim=True)
    if sink is not None:
        lse = torch.logaddexp(lse, sink.double()[:, None])
    return torch.einsum("qnk,knd->qnd", (scores - lse).exp(), v), lse


def result_of(q: Tensor, k: Tensor, v: Tensor, _: Tensor, sink: Any, lengths: Lengths) -> Tensor:
    return packed(q, k, v, sink, lengths)[0].to(q.dtype)


def gradients_of(q: Tensor, k: Tensor, v: Tensor, grad: Tensor, sink: Any, lengths: Lengths) -> Any:
    inputs = [x.double().detach().requires_grad_() for x in (q, k, v, sink) if x is not None]
    with torch.enable_grad():
        result, lse = packed(*inputs[:3], None if sink is None else inputs[3], lengths)
        # A backward pass gets the rounded result, and takes each row's mean slope from that.
        rounding = ((result.to(q.dtype) - result) * grad).sum(-1, keepdim=True).detach()
        loss = (result * grad).sum() - (rounding * lse).sum()
    return tuple(x.to(q.dtype) for x in torch.autograd.grad(loss, inputs))


def samples(lengths: Lengths, sinks: bool, t: Function) -> list[tuple[Any, ...]]:
    queries, keys = map(sum, lengths)
    tensors = (t(queries, 4, 8), t(keys, 2, 8), t(keys, 2, 8), t(queries, 4, 8))
    return [(*tensors, t(4) if sinks else None, lengths)]


def add(operator: str, theirs: Function, ours: Function, *, ragged: bool, sinks: bool) -> None:
    lengths = ([3, 20, 1], [3, 70, 9]) if ragged else ([20], [30])
    first, *rest = samples(([0], [0]), sinks, torch.ones)[0]
    entry = formula(theirs, partial(samples, lengths, sinks))
    row(operator, entry, ours=partial(ours, ragged), empty=SampleInput(first, args=tuple(rest)))


def settings(ragged: bool, sink: Any, lengths: Lengths) -> dict[str, Any]:
    given: dict[str, Any] = {"heads": 4, "scale": SCALE, "sparse_mode": 3, "layout": "BSND"}
    if ragged:
        ends = (list(itertools.accumulate(n)) for n in lengths)
        given |= dict(zip(("query_lengths", "kv_lengths"), ends, strict=True), layout="TND")
    return given if sink is None else given | {"sink": sink}


def infer(ragged: bool, f: Function, q: Tensor, k: Tensor, v: Tensor, _: Tensor, *rest: Any) -> Any:
    return f(q, [k], [v], kv_heads=2, **settings(ragged, *rest))


def prompt(
    ragged: bool, f: Function, q: Tensor, k: Tensor, v: Tensor, _: Tensor, *rest: Any
) -> Any:
    return f(q, k, v, kv_heads=2, **settings(ragged, *rest))


def forward(ragged: bool, f: Function, *arguments: Any) -> Any:
    q, k, v = (x if ragged else x[None] for x in arguments[:3])
    result = f(query=q, key=k, value=v, **settings(ragged, *arguments[4:]))[2]
    return result if ragged else result[0]


def backward(ragged: bool, f: Function, *arguments: Any) -> Any:
    q, k, v, grad, sink, lengths = arguments
    result, lse = packed(q, k, v, sink, lengths)
    # Any shift will do for the maximum, with the sum that goes with it.
    by_heads = torch.cat([x.transpose(0, 1).flatten() for x in lse.float().split(lengths[0])])
    shift = by_heads.view(*((len(q), 4) if ragged else (4, len(q))), 1).expand(-1, -1, 8)
    given = {"query": q, "key": k, "value": v, "grad_result": grad, "result": result.to(q.dtype)}
    given |= {"softmax_max": shift, "softmax_sum": torch.ones_like(shift)}
    given = {name: x if ragged else x[None] for name, x in given.items()}
    wanted = {} if sink is None else {"return_grad_sink": True}
    gradients = f(**given, **wanted, **settings(ragged, sink, lengths))
    return tuple(x if ragged or x.dim() == 1 else x[0] for x in gradients)


add("attention_v3", result_of, infer, ragged=True, sinks=False)
add("attention_v4", result_of, infer, ragged=True, sinks=True)
add("attention_v5", result_of, infer, ragged=True, sinks=False)
add("prompt_attention", result_of, prompt, ragged=True, sinks=False)
for name, is_ragged, has_sinks in (
    ("flash_attention_v3", False, True),
    ("varlen_attention", True, False),
    ("varlen_attention_v4", True, False),
    ("varlen_attention_v5", True, True),
):
    add(name, result_of, forward, ragged=is_ragged, sinks=has_sinks)
    add(f"{name}_backward", gradients_of, backward, ragged=is_ragged, sinks=has_sinks)


def merged(results: Tensor, lses: Tensor) -> tuple[Tensor, Tensor]:
    wide = lses.float().double()
    result = (results.double() * wide.softmax(0)[..., None]).sum(0)
    return result.to(results.dtype), wide.logsumexp(0).float()


@adapted(
    "attention_update",
    formula(merged, lambda t: [(t(3, 5, 8), t(3, 5))]),
    empty=SampleInput(torch.ones(2, 0, 8), torch.ones(2, 0)),
)
def _(f: Function, results: Tensor, lses: Tensor) -> Any:
    return f(list(lses.float()), list(results), 1, return_lse=True)
