"""Prints the installed onnx package's single-node test cases, one a line, for case.cc to read.

A line is the op and the case's name, and then any number of these:

    ints NAME LIST
    text NAME WORD
    input|output DTYPE SHAPE HEX

A list has commas between its entries, and one space parts the fields, which may be empty.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

import onnx
from onnx import numpy_helper

CASES = Path(onnx.__file__).parent / "backend/test/data/node"


def listed(values: Iterable[int]) -> str:
    return ",".join(map(str, values))


def attribute_fields(node: onnx.NodeProto) -> Iterator[str]:
    for attribute in node.attribute:
        if attribute.type == onnx.AttributeProto.INT:
            yield f"ints {attribute.name} {attribute.i}"
        elif attribute.type == onnx.AttributeProto.INTS:
            yield f"ints {attribute.name} {listed(attribute.ints)}"
        elif attribute.type == onnx.AttributeProto.STRING and attribute.s.isalnum():
            yield f"text {attribute.name} {attribute.s.decode()}"


def tensor_fields(folder: Path, role: str, values: Iterable[onnx.ValueInfoProto]) -> Iterator[str]:
    for number, value in enumerate(values):
        if (kind := value.type.WhichOneof("value")) != "tensor_type":
            yield f"{role} {kind}  "
            continue
        array = numpy_helper.to_array(onnx.load_tensor(folder / f"{role}_{number}.pb"))
        data = "" if array.dtype.hasobject else array.tobytes().hex()
        yield f"{role} {array.dtype.name} {listed(array.shape)} {data}"


def main() -> None:
    for case in sorted(CASES.iterdir()):
        graph = onnx.load(case / "model.onnx").graph
        # An expanded case is another case again, with its op spelt out in other ops.
        if len(graph.node) != 1 or "_expanded" in case.name:
            continue
        (node,) = graph.node
        (folder,) = case.glob("test_data_set_*")
        print(
            node.op_type,
            case.name.removeprefix("test_"),
            *attribute_fields(node),
            *tensor_fields(folder, "input", graph.input),
            *tensor_fields(folder, "output", graph.output),
        )


if __name__ == "__main__":
    main()
