"""The workloads in NumPy and ONNX Runtime, on the memory of PyTorch's tensors."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import torch
from workloads import EPSILON, GROUPS, Case, Spelling, Tensors

Array = Any
VERSIONS = f"NumPy {np.__version__}, ONNX Runtime {onnxruntime.__version__}"


def as_array(tensor: torch.Tensor) -> Array:
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.int16).numpy().view(ml_dtypes.bfloat16)
    return tensor.numpy()


def as_tensors(results: Array | tuple[Array, ...] | None) -> Tensors | None:
    if isinstance(results, tuple):
        return [torch.from_numpy(np.ascontiguousarray(result)) for result in results]
    if results is None or results.dtype == ml_dtypes.bfloat16:
        return None  # These spellings write the case's own tensors.
    return [torch.from_numpy(np.asarray(results))]


def store(out: Array, values: Array) -> None:
    np.copyto(out, values, casting="unsafe")


def index_add(a: Array, index: Array, rows: Array) -> None:
    # This is faster than np.add.at.
    for place, row in zip(index.tolist(), rows, strict=True):
        a[place] += row


def sort(a: Array, *_: Array) -> tuple[Array, Array]:
    order = np.argsort(a, kind="stable")
    return np.take_along_axis(a, order, -1), order


def topk(a: Array, y: Array, _: Array) -> tuple[Array, Array]:
    k = y.shape[-1]
    chosen = np.argpartition(a, -k)[:, -k:]
    order = np.take_along_axis(chosen, np.argsort(-np.take_along_axis(a, chosen, -1)), -1)
    return np.take_along_axis(a, order, -1), order


def softmax(a: Array, y: Array) -> None:
    np.subtract(a, a.max(-1, keepdims=True), out=y)
    np.exp(y, out=y)
    y /= y.sum(-1, keepdims=True)


def rmsnorm(a: Array, weight: Array, y: Array) -> None:
    h = a.astype(np.float32)
    h *= 1 / np.sqrt((h * h).mean(-1, keepdims=True) + EPSILON)
    h *= weight.astype(np.float32)
    store(y, h)


def swiglu(gate: Array, up: Array, y: Array) -> None:
    h = gate.astype(np.float32)
    store(y, h / (1 + np.exp(-h)) * up.astype(np.float32))


@dataclass(frozen=True)
class Spellings:
    numpy: Spelling | None
    # A graph in ONNX's text format, from a, b and c to y and z.
    graph: str | None = None
    # How many of the last inputs are constants of the model, which it may pack beforehand.
    weights: int = 0


def integers(name: str, *values: int) -> str:
    return f"{name} = Constant<value_ints={list(values)}>() "


def permute(*dims: int) -> Spellings:
    graph = f"y = Transpose<perm={list(dims)}>(a)"
    return Spellings(lambda a, y: store(y, a.transpose(dims)), graph)


def pad(mode: str) -> Spellings:
    return Spellings(
        lambda a, _: np.pad(a, ((0, 0), (0, 0), (1, 1), (1, 1)), mode),
        integers("pads", 0, 0, 1, 1, 0, 0, 1, 1) + f'y = Pad<mode="{mode}">(a, pads)',
    )


def total(*dims: int) -> Spellings:
    graph = integers("dims", *dims) + "y = ReduceSum<keepdims=0>(a, dims)"
    return Spellings(lambda a, y: np.sum(a, dims, out=y), graph)


ADD = Spellings(np.add, "y = Add(a, b)")
SPELLINGS = {
    "add_tiny": ADD,
    "add_64k": ADD,
    "add_16m": ADD,
    "add_mixed_t": Spellings(
        lambda a, b, y: np.add(a.T, np.multiply(b, 2, out=y), out=y),
        "t = Transpose(a) wide = Cast<to=1>(t) two = Constant<value_float=2.0>() "
        "twice = Mul(b, two) y = Add(wide, twice)",
    ),
    "mul_bcast": Spellings(np.multiply, "y = Mul(a, b)"),
    "cast_bf16": Spellings(lambda a, y: store(y, a), "y = Cast<to=16>(a)"),
    "cast_fp16": Spellings(lambda a, y: store(y, a), "y = Cast<to=10>(a)"),
    "transpose": permute(1, 0),
    "nhwc": permute(0, 2, 3, 1),
    "slice": Spellings(
        lambda a, y: store(y, a[:, 512:3584]),
        integers("s", 512) + integers("e", 3584) + integers("d", 1) + "y = Slice(a, s, e, d)",
    ),
    "pad_reflect": pad("reflect"),
    "pad_const": pad("constant"),
    # In its default mode, take goes through a buffer.
    "embedding": Spellings(lambda a, b, y: np.take(a, b, 0, y, "clip"), "y = Gather(a, b)"),
    "gather_last": Spellings(
        lambda a, b, _: np.take_along_axis(a, b, 1), "y = GatherElements<axis=1>(a, b)"
    ),
    "index_add": Spellings(index_add),
    "masked_scatter": Spellings(lambda a, mask, source: a.__setitem__(mask, source)),
    "sort_4m": Spellings(sort, integers("k", 1 << 22) + "y, z = TopK<largest=0>(a, k)"),
    "sort_rows": Spellings(sort, integers("k", 1024) + "y, z = TopK<largest=0>(a, k)"),
    "topk": Spellings(topk, integers("k", 50) + "y, z = TopK(a, k)"),
    "sum_all": total(0, 1),
    "sum_last": total(1),
    "sum_first": total(0),
    "softmax": Spellings(softmax, "y = Softmax(a)"),
    "rmsnorm": Spellings(
        rmsnorm,
        "h = Cast<to=1>(a) w = Cast<to=1>(b) "
        f"normal = RMSNormalization<epsilon={EPSILON:f}>(h, w) y = Cast<to=16>(normal)",
    ),
    "gelu": Spellings(None, "y = Gelu(a)"),
    "layer_norm": Spellings(None, f"y = LayerNormalization<epsilon={EPSILON:f}>(a, b, c)", 2),
    "group_norm": Spellings(
        None, f"y = GroupNormalization<epsilon={EPSILON:f}, num_groups={GROUPS}>(a, b, c)", 2
    ),
    "rms_norm": Spellings(rmsnorm, f"y = RMSNormalization<epsilon={EPSILON:f}>(a, b)", 1),
    "swiglu": Spellings(
        swiglu,
        "gate = Cast<to=1>(a) up = Cast<to=1>(b) s = Sigmoid(gate) active = Mul(gate, s) "
        "product = Mul(active, up) y = Cast<to=16>(product)",
    ),
    "matmul": Spellings(np.matmul, "y = MatMul(a, b)"),
    "conv_relu": Spellings(None, "sums = Conv<pads=[1,1,1,1]>(a, b, c) y = Relu(sums)", weights=2),
}


def bind_graph(
    spellings: Spellings, inputs: list[Array], outputs: list[Array]
) -> Callable[[], Any]:
    named = list(zip("abc", inputs, strict=False))
    fed, results = named[: len(named) - spellings.weights], list(zip("yz", outputs, strict=False))

    def declare(arrays: list[tuple[str, Array]]) -> str:
        return ", ".join(
            f"{array.dtype.name.replace('float32', 'float')}{list(array.shape) or ''} {name}"
            for name, array in arrays
        )

    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 23]> '
        f"workload ({declare(fed)}) => ({declare(results)}) {{ {spellings.graph} }}"
    )
    for name, array in named[len(fed) :]:
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    binding = session.io_binding()
    for bind, arrays in ((binding.bind_input, fed), (binding.bind_output, results)):
        for name, array in arrays:
            element = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
            bind(name, "cpu", 0, element, array.shape, array.ctypes.data)
    return partial(session.run_with_iobinding, binding)


def calls(name: str, case: Case, tensors: Tensors) -> Iterator[tuple[str, Callable[[], Any]]]:
    """Each returns what as_tensors takes."""
    if not (spellings := SPELLINGS.get(re.sub(r"_\d+x\d+$", "", name))):
        return
    arrays = [as_array(tensor) for tensor in tensors]
    if spellings.numpy:
        yield "NumPy", partial(spellings.numpy, *arrays)
    if spellings.graph:
        inputs = len(case.inputs)
        yield "ONNX Runtime", bind_graph(spellings, arrays[:inputs], arrays[inputs:])
