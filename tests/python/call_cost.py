"""Times small calls of the Python package beside NumPy's and PyTorch's. See docs/python.md."""

import time
import timeit

import numpy as np
import opzero
import torch

CALLS = 2000
ROUNDS = 30


def microseconds(statement: str, names: dict[str, object]) -> float:
    timer = timeit.Timer(statement, timer=time.thread_time, globals=names)
    return min(timer.repeat(ROUNDS, CALLS)) / CALLS * 1e6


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


if __name__ == "__main__":
    main()
