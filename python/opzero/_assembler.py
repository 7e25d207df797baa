"""Turns a code object into instructions, and instructions into a code object, for CPython 3.11+."""

import dis
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from types import CodeType
from typing import Any

# A list by opcode until 3.12, and then a dict by name.
_CACHES: Any = dis._inline_cache_entries  # type: ignore[attr-defined]
# Every jump has this many EXTENDED_ARG, so that its length does not depend on its target.
_JUMP_PREFIXES = 2


@dataclass(frozen=True)
class Step:
    name: str
    argument: int = 0
    target: int | None = None  # Of a jump: an offset in the original code.

    @property
    def caches(self) -> int:
        return int(
            _CACHES.get(self.name, 0)
            if isinstance(_CACHES, dict)
            else _CACHES[dis.opmap[self.name]]
        )

    @property
    def prefixes(self) -> int:
        return (
            _JUMP_PREFIXES
            if self.target is not None
            else (self.argument >> 8).bit_length() + 7 >> 3
        )

    @property
    def units(self) -> int:
        return self.prefixes + 1 + self.caches

    @classmethod
    def of(cls, instruction: dis.Instruction) -> "Step":
        target = instruction.argval if instruction.opcode in dis.hasjrel else None
        return cls(instruction.opname, instruction.arg or 0, target)


def _encoded(step: Step, argument: int) -> Iterator[int]:
    for place in range(step.prefixes, 0, -1):
        yield from (dis.EXTENDED_ARG, argument >> 8 * place & 255)
    yield from (dis.opmap[step.name], argument & 255)
    yield from bytes(2 * step.caches)


def _location_number(number: int) -> Iterator[int]:
    """Six bits to a byte, lowest first."""
    while number >= 64:
        yield 64 | number & 63
        number >>= 6
    yield number


def _locations(spans: Iterable[tuple[int, Any]], line: int) -> Iterator[int]:
    """co_linetable, from lengths and their positions. Kind 14 is the long form, and 15 is none."""
    for length, (start, end, *columns) in spans:
        for left in range(length, 0, -8):
            yield 128 | (15 if start is None else 14) << 3 | min(left, 8) - 1
            if start is None:
                continue
            numbers = [abs(start - line) << 1 | (start < line), (end or start) - start]
            for number in numbers + [0 if column is None else column + 1 for column in columns]:
                yield from _location_number(number)
            line = start


def _handler(numbers: Sequence[int]) -> Iterator[int]:
    """An entry of co_exceptiontable: six bits to a byte, highest first."""
    first = 128
    for number in numbers:
        for shift in range(max(number.bit_length() - 1, 0) // 6 * 6, -1, -6):
            yield first | (64 if shift else 0) | number >> shift & 63
            first = 0


def assemble(
    code: CodeType,
    replacements: Sequence[tuple[dis.Instruction, Sequence[Step]]],
    constants: Sequence[object],
    extra_stack: int,
) -> CodeType:
    """`code` with these steps for each instruction. They take over its jumps, handler and line."""
    starts, lengths, total = {}, [], 0
    for instruction, steps in replacements:
        starts[instruction.offset] = total
        lengths.append((sum(step.units for step in steps), instruction.positions))
        total += lengths[-1][0]
    starts[len(code.co_code)] = total

    text = bytearray()
    for _, steps in replacements:
        for step in steps:
            end = len(text) // 2 + step.units
            argument = step.argument if step.target is None else abs(starts[step.target] - end)
            text.extend(_encoded(step, argument))

    handlers = bytearray()
    for entry in dis.Bytecode(code).exception_entries:  # type: ignore[attr-defined]
        start, depth = starts[entry.start], entry.depth << 1 | entry.lasti
        handlers.extend(_handler([start, starts[entry.end] - start, starts[entry.target], depth]))

    return code.replace(
        co_code=bytes(text),
        co_consts=tuple(constants),
        co_linetable=bytes(_locations(lengths, code.co_firstlineno)),
        co_exceptiontable=bytes(handlers),
        co_stacksize=code.co_stacksize + extra_stack,
    )
