"""Copies a function's code, with a call of a guard before each instruction that needs one.

Python still runs every original instruction, in a frame with the same names and lines. One that is
not listed here is taken to do anything.
"""

import dis
import inspect
import sys
from collections.abc import Callable, Mapping
from types import CodeType

from opzero._assembler import Step, assemble

_VERSION = sys.version_info[:2]
# A later Python could change what a listed instruction does.
IS_SUPPORTED = sys.implementation.name == "cpython" and _VERSION <= (3, 14)

# Until 3.12, a call has this or else a callable beneath its callee. It stands for Python's NULL,
# which no guard could be given.
NO_METHOD = object()

_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR

# These only move references, build containers or jump. Each stands for every name that it starts.
_HARMLESS = (
    *("NOP", "RESUME", "NOT_TAKEN", "COPY", "SWAP", "PUSH_NULL", "POP_TOP", "POP_ITER", "END_FOR"),
    *("LOAD_CONST", "LOAD_SMALL_INT", "LOAD_COMMON_CONSTANT", "LOAD_ASSERTION_ERROR", "IS_OP"),
    *("LOAD_FAST", "STORE_FAST", "DELETE_FAST", "LOAD_GLOBAL", "STORE_GLOBAL", "MAKE_CELL"),
    *("LOAD_DEREF", "STORE_DEREF", "LOAD_CLOSURE", "MAKE_FUNCTION", "SET_FUNCTION_ATTRIBUTE"),
    *("BUILD_TUPLE", "BUILD_LIST", "BUILD_SLICE", "BUILD_STRING", "BUILD_CONST_KEY_MAP"),
    *("LIST_APPEND", "LIST_TO_TUPLE", "JUMP_FORWARD", "JUMP_BACKWARD", "RETURN_VALUE"),
    *("RETURN_CONST", "PUSH_EXC_INFO", "POP_EXCEPT", "RERAISE"),
)

# The guard of an instruction, and how deep in the stack each of its arguments is.
_GUARDED: dict[str, tuple[str, list[int]]] = {
    "BINARY_OP": ("arithmetic", [2, 1]),
    "COMPARE_OP": ("values", [2, 1]),
    "CONTAINS_OP": ("membership", [2, 1]),
    "MAP_ADD": ("values", [2]),
    "BINARY_SUBSCR": ("item", [2, 1]),
    "BINARY_SLICE": ("slice", [3, 2, 1]),
    "STORE_SUBSCR": ("item_store", [2, 1]),
    **dict.fromkeys(["UNARY_NEGATIVE", "UNARY_INVERT", "FORMAT_SIMPLE"], ("values", [1])),
    **dict.fromkeys(["TO_BOOL", "UNARY_NOT"], ("truth", [1])),
    **dict.fromkeys(["GET_ITER", "FOR_ITER", "LIST_EXTEND"], ("iteration", [1])),
    **dict.fromkeys(["UNPACK_SEQUENCE", "UNPACK_EX"], ("iteration", [1])),
    **dict.fromkeys(["DICT_MERGE", "DICT_UPDATE"], ("iteration", [1])),
}


class _Instrumenter:
    """A guard is called as a method is, with its first argument as `self`, so it needs no NULL."""

    def __init__(self, code: CodeType, guards: Mapping[str, Callable[..., object]]) -> None:
        self.constants = list(code.co_consts)
        self.most_arguments = 2
        self._guards = guards
        self._numbers: dict[int, int] = {}

    def steps_for(self, instruction: dis.Instruction) -> list[Step]:
        name, argument = instruction.opname, instruction.arg or 0
        own = [Step.of(instruction)]
        if _VERSION < (3, 13) and (without_null := self._without_null(instruction)):
            return without_null
        if name == "LOAD_ATTR":
            return self._attribute_guard(instruction) + own
        if name == "STORE_ATTR":
            named = [
                self._guard("attribute_store"),
                Step("COPY", 2),
                self._load(instruction.argval),
            ]
            return [*named, *self._call(2), Step("POP_TOP"), *own]
        if name == "BINARY_OP" and instruction.argrepr == "[]":
            return self._check("item", [2, 1]) + own
        if name in _GUARDED:
            return self._check(*_GUARDED[name]) + own
        if name == "BUILD_MAP":
            return self._check("values", list(range(2, 2 * argument + 1, 2))) + own
        if "JUMP" in name and ("TRUE" in name or "FALSE" in name):
            return self._check("truth", [1]) + own
        is_harmless = name.startswith(_HARMLESS) or (name.startswith("POP_JUMP") and "NONE" in name)
        if is_harmless or instruction.argrepr == "INTRINSIC_LIST_TO_TUPLE":
            return own
        return [self._guard("anything"), self._load(None), *self._call(1), Step("POP_TOP"), *own]

    def call_guard(self, call: dis.Instruction) -> list[Step]:
        """Lets the guard replace the callee."""
        above = call.arg or 0
        if call.opname == "CALL_KW":
            above += 1
        elif call.opname == "CALL_FUNCTION_EX":
            above = 2 if _VERSION >= (3, 14) else 1 + (above & 1)
        if _VERSION >= (3, 13):
            steps = [self._guard("callee"), Step("COPY", above + 3), *self._call(1)]
        else:
            steps = [
                self._guard("method_or_callee"),
                *[Step("COPY", above + 3)] * 2,
                *self._call(2),
            ]
            steps += [Step("SWAP", above + 2), Step("POP_TOP"), Step("PUSH_NULL")]
        steps += [Step("SWAP", above + 3), Step("POP_TOP")]
        if call.opname == "CALL_FUNCTION_EX":
            steps += self._check("iteration", [above])
        return steps

    def _without_null(self, instruction: dis.Instruction) -> list[Step]:
        name, argument = instruction.opname, instruction.arg or 0
        if name == "PUSH_NULL":
            return [self._load(NO_METHOD)]
        if name == "LOAD_GLOBAL" and argument & 1:
            return [self._load(NO_METHOD), Step(name, argument - 1)]
        if name == "LOAD_METHOD":
            steps = [*self._attribute_guard(instruction), Step("LOAD_ATTR", argument)]
        elif name in ("LOAD_ATTR", "LOAD_SUPER_ATTR") and _VERSION == (3, 12) and argument & 1:
            steps = self.steps_for(instruction._replace(arg=argument - 1))
        else:
            return []
        return [*steps, self._load(NO_METHOD), Step("SWAP", 2)]

    def _attribute_guard(self, instruction: dis.Instruction) -> list[Step]:
        """Lets the guard replace the object."""
        name = self._load(instruction.argval)
        return [self._guard("attribute"), Step("SWAP", 2), name, *self._call(2)]

    def _check(self, guard: str, depths: list[int]) -> list[Step]:
        if not depths:
            return []
        self.most_arguments = max(self.most_arguments, len(depths))
        copies = [Step("COPY", depth + pushed) for pushed, depth in enumerate(depths, 1)]
        return [self._guard(guard), *copies, *self._call(len(depths)), Step("POP_TOP")]

    def _call(self, count: int) -> list[Step]:
        names = ["PRECALL", "CALL"] if _VERSION == (3, 11) else ["CALL"]
        return [Step(name, count - 1) for name in names]

    def _guard(self, name: str) -> Step:
        return self._load(self._guards[name])

    def _load(self, constant: object) -> Step:
        if id(constant) not in self._numbers:
            self._numbers[id(constant)] = len(self.constants)
            self.constants.append(constant)
        return Step("LOAD_CONST", self._numbers[id(constant)])


def instrumented(code: CodeType, guards: Mapping[str, Callable[..., object]]) -> CodeType | None:
    """None if the code cannot be watched from start to end."""
    if not IS_SUPPORTED or code.co_flags & _SUSPENDS:
        return None
    instrumenter = _Instrumenter(code, guards)
    replacements: list[tuple[dis.Instruction, list[Step]]] = []
    preamble: list[Step] = []  # Nothing may come between these and their call.
    for instruction in dis.get_instructions(code):
        steps: list[Step] = []
        if instruction.opname in ("KW_NAMES", "PRECALL"):
            preamble.append(Step.of(instruction))
        elif instruction.opname in ("CALL", "CALL_KW", "CALL_FUNCTION_EX"):
            steps = [*instrumenter.call_guard(instruction), *preamble, Step.of(instruction)]
            preamble = []
        elif instruction.opname != "EXTENDED_ARG":
            steps = instrumenter.steps_for(instruction)
        replacements.append((instruction, steps))
    return assemble(code, replacements, instrumenter.constants, instrumenter.most_arguments + 1)
