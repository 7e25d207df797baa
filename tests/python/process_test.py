"""Flavors, threads, and sharing a process with PyTorch."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import opzero
import pytest
from snippets import run_page, run_python

# Large enough for each side's threads and its own copy of oneDNN.
OURS = """
import numpy as np, opzero
image = np.ones((2, 8, 64, 64), np.float32)
print(opzero.sum(opzero.convolution(image, image[:, :, :3, :3])))
"""
THEIRS = """
import torch
ones = torch.ones(2, 8, 64, 64)
print(torch.conv2d(ones, ones[:, :, :3, :3]).sum().item())
"""


@pytest.mark.parametrize("order", [(OURS, THEIRS), (THEIRS, OURS)], ids=["first", "second"])
def test_it_shares_a_process_with_pytorch(order):
    printed = run_python("".join(order * 2) + "print(opzero.sum(ones).item())")
    assert list(map(float, printed.split())) == [2 * 2 * 62 * 62 * 72] * 4 + [2 * 8 * 64 * 64]


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_pages_examples(page):
    run_page(Path(page))


def test_legacy_checks_and_shapes_but_computes_nothing():
    x, out = np.ones(3), np.zeros(3, bool)
    positive = opzero.elementwise(lambda x: x > 0)
    opzero.set_flavor("legacy")
    try:
        assert opzero.get_flavor() == "legacy"
        assert not opzero.eq(x, x, out=out).any()
        assert not positive(x, out=out).any()
        assert opzero.outer(x, x).shape == (3, 3)
        with pytest.raises(ValueError, match="does not broadcast"):
            opzero.add(x, x[:2])
    finally:
        opzero.set_flavor("host")
    assert positive(x, out=out).all()


def test_the_environment_chooses_a_flavor():
    program = "import numpy, opzero; print(opzero.add_(numpy.ones(1), 1), opzero.get_flavor())"
    assert run_python(program, OPZERO_FLAVOR="legacy") == "[1.] legacy\n"
    with pytest.raises(ValueError, match="not one of host, legacy"):
        opzero.set_flavor("npu")
    with pytest.raises(ImportError, match="built without the cuda_sim flavor"):
        opzero.set_flavor("cuda_sim")


def test_other_threads_run_during_a_call():
    x = np.random.default_rng(0).random(2**20)
    out, go, seen = np.empty(x.shape, np.int64), threading.Event(), []
    opzero.argsort(x, out=out)
    thread = threading.Thread(target=lambda: (go.wait(), seen.append(True)))
    thread.start()
    interval = sys.getswitchinterval()
    # Python then never takes the GIL away, so only a call that lets go of it lets the thread run.
    sys.setswitchinterval(1000)
    try:
        go.set()
        for _ in range(100):
            if not seen:
                opzero.argsort(x, out=out)
        assert seen
    finally:
        sys.setswitchinterval(interval)
        thread.join()


def test_threads_get_their_own_results_and_faults():
    def work(number):
        x = np.arange(number + 1.0)
        for _ in range(300):
            if number % 2:
                with pytest.raises(IndexError):
                    opzero.take(x, 0, np.array([99]))
            assert opzero.add(x, number).tolist() == (x + number).tolist()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


DAEMONS = """
import atexit, threading, time
atexit.register(lambda: (go.set(), last.join()))
import numpy as np, opzero
x = np.ones(2**12)
def slow_empty(_, shape, dtype):
    time.sleep(0.001)
    return np.empty(shape, dtype)
class Slow(np.ndarray): pass
opzero.register_framework(Slow, slow_empty)
def repeat(function, x):
    while True:
        function(x)
for work in [(opzero.sort, x), (opzero.merged(opzero.exp), x), (opzero.neg, x.view(Slow))]:
    threading.Thread(target=repeat, args=work, daemon=True).start()
go = threading.Event()
last = threading.Thread(target=lambda: (go.wait(), print(opzero.sum(x))), daemon=True)
last.start()
time.sleep(0.05)
"""


def test_the_interpreter_may_end_while_threads_are_in_calls():
    for _ in range(3):
        assert run_python(DAEMONS) == "4096.0\n"


DEFINITIONS = """
import ctypes, gc, numpy as np, opzero
class Counts(ctypes.Structure):
    _fields_ = [("before", ctypes.c_int * 7), ("in_use", ctypes.c_int), ("after", ctypes.c_int * 2)]
mallinfo = ctypes.CDLL(None).mallinfo
mallinfo.restype = Counts
x = np.zeros(1)
for _ in range(2):
    for number in range(1500):
        def formula(x):
            return x + number
        formula.__name__ = f"plus_{number}_{_}"
        assert opzero.elementwise(formula)(x) == number
    gc.collect()
    print(mallinfo().in_use)
"""


def test_a_definition_is_freed_with_its_function():
    first, second = map(int, run_python(DEFINITIONS).split())
    assert second - first < 1500 * 20
