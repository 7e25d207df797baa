"""Usage: differential.py [COUNT]. Runs seeded random functions with and without opzero.merged.

They mix opzero's calls with other code that uses the same memory. All of it is on int64, so the
results must be equal.
"""

import random
import sys
import textwrap
import warnings
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import opzero

# In a template, {t} is a local to assign, and {x}, {y} and {z} are any 4 by 4 tensors.
OURS = [
    "{t} = oz.add({x}, {y})",
    "{t} = oz.mul(oz.neg({x}), oz.sub({y}, {n}))",
    "{t} = oz.add({x}, oz.sum({y}, 0))",
    "{t} = oz.cumsum(oz.abs({x}).T)",
    "{t} = oz.add({x}, oz.neg({y})[{n}])",
    "{t} = oz.neg(oz.add({x}, 1).reshape(2, 8).T.reshape(4, 4))",
    "{t} = oz.cat([{x}[:2], oz.neg({y})[2:]])",
    "{t}, u = oz.sort({x})",
    "{t} = oz.take({x}, 0, order)",
    "{t} = blend({x}, {y}, by={n})",
    "{t} = helper({x}, y={y})",
    "{t} = merged_helper(*[{x}, {y}])",
    "{t} = oz.add(*(oz.neg(e) for e in ({x}, {y})))",
    "{t}, u = [oz.add(e, i) for i, e in enumerate([{x}, {y}])]",
    "{t}, u = map(oz.neg, [{x}, {y}])",
    "oz.add_({x}, {y})",
    "oz.add_({x}[{n}], {y}[0])",
    "oz.mul_({x}.T, 3)",
    "oz.sub({x}, {y}, out={z})",
    "oz.copy_({x}, oz.add({y}, 2))",
    "oz.fill_(scratch, {n})",
    "log.append(oz.neg({x}))",
    "box.kept = oz.add({x}, {n}).T",
    "{t} = {x}.T",
    "{t} = {x}.reshape(-1).reshape({x}.shape[0], len({y}))",
    "log.append((isinstance({x}, type(a)), {x}.dtype == a.dtype, type({x}).__name__))",
]
THEIRS = [
    "{t} = {x} + {y}",
    "{t} = {x}.T.reshape(-1).reshape(4, 4)",
    "{t} = {x}[order]",
    "{t} = oz.mul({x}, oz.abs({y}) == 1)",
    "{t} = oz.add({x}, int({y}[1, 2]) % 5)",
    "{t} = oz.tril({x}, oz.sum(oz.gt({y}[0], 0)))",
    "{t} = box.doubled",
    "{t} += 1",
    "scratch[...] = {n}",
    "alias[{n}] = {x}[0] + 0",
    "refill({x}, {n})",
    "log.append({x}.tolist())",
    "log.append([int(e) for e in {x}[0]])",
    "log.append(int(library.sum({x})))",
    "log.append({n} in {x})",
    'log.append(f"{{{x}}}")',
    "log.append(max(*{x}[1]) + 0)",
]
ENDINGS = ["raise KeyError", "oz.add({x}, {y}[:3])", "oz.take({x}, 0, order + 4)", "return {x}"]
BLOCKS = [
    "for _ in range(2):\n{0}",
    "for u in nested['tensors']:\n{0}",
    "if oz.equal({x}, {y}):\n{0}\nelse:\n{1}",
    "if oz.gt({x}, 0)[0, 0]:\n{0}\nelse:\n{1}",
    "try:\n{0}\n    {ending}\nexcept (KeyError, ValueError, IndexError):\n{1}",
    "try:\n{0}\nfinally:\n{1}",
    "with Refilling():\n{0}",
]
LOCALS = ["p", "q", "u"]
TENSORS = [*LOCALS, *LOCALS, "a", "weight", "scratch", "alias", "box.kept", "nested['tensors'][0]"]

PROGRAM = """
def helper(x, *, y):
    return oz.mul(oz.add(x, scratch), y)

def refill(x, value):
    x[1:] = value

class Box:
    @property
    def doubled(self):
        return self.kept * 2

class Refilling:
    def __enter__(self):
        refill(scratch, 5)
    def __exit__(self, *error):
        oz.add_(scratch, 1)

box, merged_helper = Box(), merged(lambda x, y: helper(y, y=x))

def enclose(weight):
    def function(a, nested):
        p, q, u = a, oz.neg(weight), oz.add(a, 1)
{body}
        return {{"p": p, "rest": [SimpleNamespace(q=q)]}}
    return function
"""

blend = opzero.elementwise(lambda x, y, *, by: x + by * y)


def statements(rng: random.Random, count: int, depth: int = 0) -> str:
    lines = []
    for _ in range(count):
        names: dict[str, object] = {name: rng.choice(TENSORS) for name in "xyz"}
        names |= {"t": rng.choice(LOCALS), "n": rng.randrange(4)}
        names["ending"] = rng.choice(ENDINGS).format(**names)
        kinds = [OURS, THEIRS, BLOCKS, ENDINGS]
        templates = rng.choices(kinds, [60, 25, 12 if depth < 2 else 0, 1])[0]
        bodies = [statements(rng, 2, depth + 1) for _ in range(2 if templates is BLOCKS else 0)]
        lines.append(rng.choice(templates).format(*bodies, **names))
    return textwrap.indent("\n".join(lines), "    ")


def described(value: Any) -> object:
    if isinstance(value, SimpleNamespace):
        value = vars(value)
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, list | tuple):
        return [described(entry) for entry in value]
    return (type(value), value.dtype, value.tolist()) if hasattr(value, "dtype") else value


def outcome(program: str, library: ModuleType, merged: Any) -> object:
    """All that the function returns, raises or leaves behind."""
    numbers = np.random.default_rng(0).integers(-3, 4, (5, 4, 4))
    a, b, weight, scratch, kept = (library.asarray(part.copy()) for part in numbers)
    names = {"oz": opzero, "library": library, "merged": merged, "blend": blend, "log": []}
    names |= {"scratch": scratch, "alias": a.T, "order": library.asarray([2, 0, 3, 1])}
    names |= {"SimpleNamespace": SimpleNamespace, "__name__": "generated"}
    with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
        exec(program, names)
    names["box"].kept = kept
    try:
        result = merged(names["enclose"](weight))(a, {"tensors": [b, weight]})
    except (KeyError, ValueError, IndexError) as error:
        result = repr(error)
    return described([result, a, b, weight, scratch, kept, names["box"].kept, names["log"]])


def compare(library: ModuleType, count: int) -> None:
    returned = 0
    for seed in range(count):
        body = textwrap.indent(statements(random.Random(seed), 10), "    ")
        program = PROGRAM.format(body=body)
        expected: Any = outcome(program, library, lambda function: function)
        if outcome(program, library, opzero.merged) != expected:
            raise AssertionError(f"with seed {seed}, merging changes this function:\n{body}")
        returned += not isinstance(expected[0], str)
    if returned < count * 0.7:
        raise AssertionError(f"only {returned} of {count} functions ran to their end")


if __name__ == "__main__":
    compare(np, int(sys.argv[1]) if sys.argv[1:] else 200)
