"""Times small calls of the Python package beside NumPy's and PyTorch's. See docs/python.md."""

import time
import timeit
from typing import Any

import numpy as np
import opzero
import torch

CALLS = 2000
ROUNDS = 30


def microseconds(statement: str, names: dict[str, object], calls: int = CALLS) -> float:
    timer = timeit.Timer(statement, timer=time.thread_time, globals=names)
    return min(timer.repeat(ROUNDS, calls)) / calls * 1e6


def normalize(x: Any) -> Any:
    return opzero.div(x, opzero.sqrt(opzero.sum(opzero.mul(x, x), -1, keep_dim=True)))


def main() -> None:
    print("| Call | Tensors | opzero, µs | Their own library, µs | Its time over opzero's |")
    print("|---|---|--:|--:|--:|")
    for title, library in (("NumPy", np), ("PyTorch", torch)):
        x, out = (library.ones(16, dtype=library.float32) for _ in range(2))
        for call in ("add(x, x, out=out)", "add(x, x)"):
            ours, theirs = (
                microseconds(call, {"add": module.add, "x": x, "out": out})
                for module in (opzero, library)
            )
            print(f"| `{call}` | {title} | {ours:.2f} | {theirs:.2f} | {theirs / ours:.2f} |")
    print("\n| Four calls | Tensors | Merged, µs | Unmerged, µs | Its time over the merged one's |")
    print("|---|---|--:|--:|--:|")
    for title, library in (("NumPy", np), ("PyTorch", torch)):
        for side, calls in ((4, CALLS // 10), (1024, 10)):
            x = library.ones((side, side), dtype=library.float32)
            merged, unmerged = (
                microseconds("function(x)", {"function": function, "x": x}, calls)
                for function in (opzero.merged(normalize), normalize)
            )
            ratio = unmerged / merged
            print(f"| {side} by {side} | {title} | {merged:.0f} | {unmerged:.0f} | {ratio:.2f} |")


if __name__ == "__main__":
    main()
