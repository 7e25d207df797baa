"""PyTorch's fused attentions, of which each device has its own, and their gradients."""

import math
from typing import Any

import opzero
from opzero import _operators
from opzero._compile.call import Call, Value, lowers, require
from opzero._compile.graphs import aten
from opzero._compile.views import along, positions

FORWARD = (
    aten._scaled_dot_product_flash_attention_for_cpu.default,
    aten._scaled_dot_product_flash_attention.default,
    aten._scaled_dot_product_efficient_attention.default,
    aten._scaled_dot_product_cudnn_attention.default,
)
BACKWARD = (
    aten._scaled_dot_product_flash_attention_for_cpu_backward.default,
    aten._scaled_dot_product_flash_attention_backward.default,
    aten._scaled_dot_product_efficient_attention_backward.default,
    aten._scaled_dot_product_cudnn_attention_backward.default,
)
# In a node's meta: its bias holds only 0 and minus infinity.
ONLY_HIDES = "opzero_only_hides"

# Values of flash_attention's sparse_mode.
_BY_MASK, _CAUSAL = 1, 2
# A precision_mode that lets 16-bit weights be rounded, as in PyTorch's own kernels.
_MAY_ROUND = 2
# flash_attention repeats each row's statistics so often.
_COPIES = 8


def bias_among(arguments: dict[str, Any]) -> Any:
    return arguments.get("attn_mask", arguments.get("attn_bias"))


class _Attention:
    """What both passes share. Tensors are [batch, heads, tokens, head size]."""

    def __init__(self, call: Call) -> None:
        given = call.arguments
        require(given["dropout_p"] == 0, "a fused attention's dropout")
        require(not given.get("return_debug_mask"), "an attention's debug mask")
        self.query, self.key, self.value = given["query"], given["key"], given["value"]
        self.batch, self.heads, self.queries, size = self.query.shape
        self.kv_heads, self.keys = self.key.shape[1:3]
        self.is_causal = given["is_causal"]
        from_end = call.node.target in (FORWARD[1], BACKWARD[1]) and self.queries != self.keys
        require(not (self.is_causal and from_end), "a causal mask that is aligned to the last key")
        self.bias = bias_among(given)
        if self.bias is not None:
            self.bias = self.bias.reshape([*[1] * (4 - self.bias.ndim), *self.bias.shape])
        self.scale = size**-0.5 if given["scale"] is None else given["scale"]
        self.settings = {"scale": self.scale, "heads": self.heads, "layout": "BNSD"}

    def later_keys(self) -> Value:
        return opzero.gt(positions(self.keys, 1, 2), positions(self.queries, 0, 2))

    def forward(self, *, wants_lse: bool) -> tuple[Value, Value]:
        """The result, and each row's logsumexp."""
        if self.is_causal and self.bias is None:
            largest, total, result = _operators.flash_attention(
                self.query, self.key, self.value, sparse_mode=_CAUSAL, **self.settings
            )
            return result, opzero.add(largest, opzero.log(total))[..., :1]
        results = _operators.attention(
            self.query,
            [self.key],
            [self.value],
            self.bias,
            self.later_keys() if self.is_causal else None,
            kv_heads=self.kv_heads,
            precision_mode=_MAY_ROUND,
            return_lse=wants_lse,
            **self.settings,
        )
        if not wants_lse:
            return results, None
        # A row that sees no key has 0 in PyTorch, so that its weights are 0 and not NaN.
        result, lse = results
        return result, opzero.where(opzero.isneginf(lse), opzero.full((), 0, "float32"), lse)

    def fused_backward(self, gradient: Value, result: Value, lse: Value) -> list[Value]:
        mask = None if self.bias is None else opzero.lt(self.bias, 0)
        if self.is_causal and mask is not None:
            mask = opzero.logical_or(mask, self.later_keys())
        rows = [self.batch, self.heads, self.queries, _COPIES]
        return list(
            _operators.flash_attention_backward(
                self.query,
                self.key,
                self.value,
                gradient,
                mask=mask,
                softmax_max=lse.expand(rows),
                softmax_sum=opzero.full(rows, 1, "float32"),
                result=result,
                sparse_mode=_CAUSAL if self.is_causal and mask is None else _BY_MASK,
                **self.settings,
            )
        )

    def stored_backward(self, gradient: Value, result: Value, lse: Value) -> list[Value]:
        """With all scores in memory, since the fused gradient takes no bias. Theirs comes last."""
        groups = [self.batch, self.kv_heads, self.heads // self.kv_heads]

        def grouped(x: Value) -> Value:
            return opzero.cast(x, "float32").reshape([*groups[:2], -1, *x.shape[2:]])

        def by_head(x: Value) -> Value:
            return x.reshape([self.batch, self.heads, *x.shape[3:]])

        def summed(a: Value, b: Value) -> Value:
            return opzero.sum(opzero.matmul(a.transpose(-1, -2), b), 2)

        query, key, value = map(grouped, (self.query, self.key, self.value))
        gradient, result = grouped(gradient), grouped(result)
        scores = by_head(opzero.mul(opzero.matmul(query, key.transpose(-1, -2)), self.scale))
        scores = opzero.add(scores, self.bias)
        if self.is_causal:
            scores = opzero.masked_fill_(scores, self.later_keys(), -math.inf)
        weights = grouped(opzero.exp(opzero.sub(scores, lse)))
        mean = opzero.sum(opzero.mul(gradient, result), -1, keep_dim=True)
        of_weights = opzero.matmul(gradient, value.transpose(-1, -2))
        of_scores = opzero.mul(weights, opzero.sub(of_weights, mean))
        return [
            by_head(opzero.mul(opzero.matmul(of_scores, key), self.scale)),
            opzero.mul(summed(of_scores, query), self.scale),
            summed(weights, gradient),
            by_head(of_scores),
        ]


@lowers(*FORWARD)
def _forward(call: Call, *_: object) -> list[Value]:
    attention = _Attention(call)
    rows = call.results[1]
    wants_lse = rows is not None and rows.is_used
    result, lse = attention.forward(wants_lse=wants_lse)
    if wants_lse:
        # One of them pads its rows.
        padding = [0, 0, 0, rows.shape[2] - attention.queries]
        lse = opzero.constant_pad_nd(lse, padding).reshape(rows.shape)
    # The rest is for dropout.
    return [result, lse, *[opzero.full((), 0, "int64")] * (len(call.results) - 2)]


@lowers(*BACKWARD)
def _backward(call: Call, gradient: Value, *_: object) -> list[Value]:
    attention = _Attention(call)
    lse = along(call.arguments["logsumexp"], 2, slice(attention.queries))
    arguments = gradient, call.arguments["out"], lse.reshape([*lse.shape[:3], 1])
    if attention.bias is None or call.node.meta.get(ONLY_HIDES):
        return attention.fused_backward(*arguments)
    require(call.dtype != "float64", "a float64 attention")
    return attention.stored_backward(*arguments)
