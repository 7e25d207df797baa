"""The rules that turn an entry of the operator table into a Python signature."""

import re
from dataclasses import dataclass

# Where the C name would not give the one that PyTorch's users know.
RENAMED = {
    "ArgMax": "argmax",
    "BatchMatMul": "bmm",
    "FusedInferAttentionScoreV2": "attention",
    "GatherV2": "take",
    "GeGluV3": "geglu",
    "Gelu": "gelu_erf",
    "Ger": "outer",
    "InplaceCopy": "assign_",
    "IsClose": "isclose",
    "MaxPool": "max_pool2d",
    "ReduceSum": "sum",
    "SWhere": "where",
    "SwiGlu": "swiglu",
    "WeightQuantBatchMatmulV2": "quantized_matmul",
}

# Defaults, by the whole name of a parameter. The first match counts, and None means required.
DEFAULTS: dict[str, str | None] = {
    r"argmax\.dim|attention\.scale|cast\.dtype|group_norm\.groups": None,
    r"(cat|stack)\.dim|constant_pad_nd\.value|uniform_\.low": "0",
    r"addc(mul|div)\.value|im2col\.stride|uniform_\.high": "1",
    r"softplus\.threshold": "20",
    r".*\.(alpha|beta|groups|input_scale|scale|stddev|step)": "1",
    r".*\.(approximate|auto_pad|diagonal|divisor|kv_heads|mean|offset|reduce)": "0",
    r".*\.(.*mode|block_size|group_size)": "0",
    r".*\.(dilation|dims|dtype|(output_)?padding|stride)": "None",
    r".*\.dim": "-1",
    r".*\.(eps|rtol)": "1e-05",
    r".*\.atol": "1e-08",
    r".*\.momentum": "0.1",
    r".*\.slope": "0.01",
    r".*\.p": "2",
    r".*\.tokens_(before|after)": "65535",
    r".*\.wanted": "(True, True, True)",
}
# Every other flag is false by default.
TRUE_FLAGS = {"activate_left", "count_include_pad", "largest", "sorted", "stable", "upper"}
KEYWORD_ONLY = {"auto_pad", "math_mode", "wanted"}

OUTPUTS = {"Output", "ConstOutput"}
OPTIONAL_OUTPUTS = {"OptionalOutput", "UnalignedOutput"}
TENSORS = {"Input", "OptionalInput", "InOut", "OptionalInOut", "InputList"}


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()


@dataclass(frozen=True)
class Parameter:
    kind: str
    name: str

    @property
    def is_output(self) -> bool:
        return self.kind in OUTPUTS | OPTIONAL_OUTPUTS


@dataclass(frozen=True)
class Operator:
    c_name: str
    meaning: str
    parameters: tuple[Parameter, ...]

    @classmethod
    def parse(cls, line: str) -> "Operator":
        """From a line that write_table.cc printed."""
        name, meaning, *pairs = line.split("\t")
        parameters = [Parameter(kind, snake_case(name)) for kind, name in map(str.split, pairs)]
        if name == "aclnnInplaceNormal":  # See NormalOfDoubles in the engine.
            parameters = [Parameter(p.kind.replace("Float", "Double"), p.name) for p in parameters]
        return cls(name, meaning, tuple(parameters))

    @property
    def name(self) -> str:
        """The forms for a tensor and for a scalar, such as Add and Adds, share one."""
        stem = self.c_name.removeprefix("aclnn")
        if stem in RENAMED:
            return RENAMED[stem]
        suffix = "_" if stem.startswith("Inplace") else ""
        stem = re.sub(r"^Inplace|(Tensor|Scalar|V\d|IntWithDim)+$", "", stem)
        if Parameter("Scalar", "y") in self.parameters:
            stem = stem.removesuffix("s")
        return snake_case(stem) + suffix

    @property
    def outputs(self) -> list[Parameter]:
        return [parameter for parameter in self.parameters if parameter.is_output]

    @property
    def chooses_outputs(self) -> bool:
        """Whether `wanted` says which outputs there are, as in the backward operators."""
        return any(parameter.name == "wanted" for parameter in self.parameters)

    def flag_of(self, parameter: Parameter) -> str | None:
        """The keyword that asks for an optional output, and stands for a C flag that does too."""
        if parameter.kind in OPTIONAL_OUTPUTS and not self.chooses_outputs:
            return "return_" + parameter.name.removesuffix("_out")
        if parameter.name.startswith("want_"):
            return "return_" + parameter.name.removeprefix("want_")
        return None

    @property
    def flags(self) -> list[str]:
        return [flag for output in self.outputs if (flag := self.flag_of(output))]

    @property
    def inputs(self) -> list[Parameter]:
        return [p for p in self.parameters if not p.is_output and not self.flag_of(p)]

    def default_of(self, parameter: Parameter) -> str | None:
        if parameter.kind.startswith("Optional"):
            return "None"
        if parameter.kind == "Bool":
            return str(parameter.name in TRUE_FLAGS)
        is_the_only_setting = parameter.kind == "IntArray" and len(self.inputs) == 2
        later = self.inputs[self.inputs.index(parameter) + 1 :]
        leads = parameter.name == "dim" and any(self.default_of(p) is None for p in later)
        if parameter.kind in TENSORS or is_the_only_setting or leads:
            return None
        whole = f"{self.name}.{parameter.name}"
        return next((text for key, text in DEFAULTS.items() if re.fullmatch(key, whole)), None)

    def split_inputs(self) -> tuple[list[Parameter], list[Parameter]]:
        """Those that may be passed by position, and the keyword-only ones."""
        positional: list[Parameter] = []
        for parameter in self.inputs:
            if parameter.kind == "Bool" or parameter.name in KEYWORD_ONLY:
                continue
            if positional and self.default_of(positional[-1]) and not self.default_of(parameter):
                break
            positional.append(parameter)
        return positional, [parameter for parameter in self.inputs if parameter not in positional]
