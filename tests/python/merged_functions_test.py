"""opzero.merged: it keeps a function's result, and still fuses."""

import asyncio
import functools
import gc
import math
import traceback
import tracemalloc
import warnings
import weakref
from collections import namedtuple
from types import SimpleNamespace

import differential
import numpy as np
import opzero
import pytest
import torch
from numpy.testing import assert_array_equal
from opzero import add, add_, merged, mul, neg
from snippets import run_python
from torch.testing import assert_close

X = np.linspace(-3, 3, 16, dtype=np.float32).reshape(4, 4)
WEIGHT = X + 1
Pair = namedtuple("Pair", "first second")
both_libraries = pytest.mark.parametrize("library", [np, torch], ids=["numpy", "torch"])


@both_libraries
def test_random_functions_give_their_unmerged_results(library):
    differential.compare(library, 200)


def test_code_that_needs_a_value_gets_it():
    x = np.array([-1.0, 2, 1])
    assert merged(lambda: mul(x, opzero.abs(x) == 1))().tolist() == [-1, 0, 1]
    assert merged(lambda: "same" if opzero.equal(x, add(x, 1)) else "other")() == "other"
    assert merged(lambda: np.sum(mul(x, x)))() == 6
    assert merged(lambda x: add_(x, 1).T.reshape(-1))(np.zeros((2, 2))).tolist() == [1] * 4


def test_a_scratch_array_may_be_refilled():
    scratch = np.empty(1)

    @merged
    def collect():
        results = []
        for value in range(3):
            scratch[0] = value
            results.append(neg(scratch))
        return opzero.cat(results)

    assert collect().tolist() == [0, -1, -2]


def test_a_generator_or_a_lease_may_clear_its_array_when_it_is_dropped():
    def batches():
        batch = np.ones(1)
        try:
            yield batch
        finally:
            batch[0] = 0

    class Lease:
        def __init__(self):
            self.array = np.ones(1)

        def __del__(self):
            self.array[0] = 0

    @merged
    def first_batch():
        for batch in batches():
            return neg(batch)
        return None

    @merged
    def leased():
        lease = Lease()
        return neg(lease.array)

    assert first_batch() == leased() == -1


def scaled(x, by=2):
    return mul(x, by)


def in_a_loop(x):
    for number, (weight, sign) in enumerate(zip([WEIGHT, X], (1, -1), strict=True)):
        x = add(mul(x, weight), sign * number) if number else neg(x)
    return x


def through_helpers(x):
    assert isinstance(x, np.ndarray | torch.Tensor)
    settings = SimpleNamespace(by={"x": 3})
    doubled = functools.partial(scaled, by=2)
    return merged_scaled(doubled(scaled(*[x], **{"by": settings.by["x"]})))


merged_scaled = merged(scaled)
FUSING = [
    lambda x: add(mul(neg(x), WEIGHT.T), WEIGHT[0]),
    lambda x: mul(neg(x), 1 / math.sqrt(x.shape[-1]) + np.sqrt(len(x))),
    lambda x: neg(neg(x).reshape(2, -1).T[None]),
    lambda x: opzero.copy_(x, neg(add_(x, 1))),
    lambda x: Pair(*[neg(neg(e)) for e in (x,)], second=None).first,
    in_a_loop,
    through_helpers,
]


@both_libraries
@pytest.mark.parametrize("function", FUSING)
def test_ordinary_python_between_calls_keeps_them_in_one_launch(function, library):
    x = library.asarray(X.copy())
    plan = merged(function).plan(x)
    assert (plan.launch_count, plan.workspace_size) == (1, 0)
    assert_array_equal(x, X)
    assert_close(merged(function)(x), function(library.asarray(X.copy())))


def test_pytorchs_modules_fuse():
    class Scale(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.full([4], 2.0))

        def forward(self, x):
            return mul(x, self.weight)

    model = torch.nn.Sequential(Scale(), Scale(), Scale())

    def in_a_block(x):
        with torch.no_grad():
            doubled = model[0](x)
            return model[1](model[2](doubled))

    x = torch.from_numpy(X)
    for function in (merged(torch.no_grad()(model)), merged(in_a_block)):
        assert_close(function(x), 8 * x)
        assert function.plan(x).launch_count == 1


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_compiled_function_may_call_a_merged_one():
    def outer(x):
        return add_(merged_scaled(x * 2)[1:], 1) + 1

    assert torch.compile(outer, backend="eager")(torch.ones(3)).tolist() == [6, 6]


def test_only_results_that_are_in_use_keep_memory():
    x = np.ones(2**17)

    @merged
    def chain(x):
        for _ in range(50):
            x = add(x, 1)
        return x

    tracemalloc.start()
    try:
        assert (chain(x) == 51).all()
        assert tracemalloc.get_traced_memory()[1] < 4 * x.nbytes
    finally:
        tracemalloc.stop()


def test_a_result_that_cannot_be_allocated_may_still_feed_a_call():
    rounded = merged(lambda x: opzero.cast(opzero.cast(x, "bfloat16"), "float32"))
    assert_array_equal(rounded(X), torch.from_numpy(X).bfloat16().float())
    with pytest.raises(TypeError, match="which NumPy lacks"):
        merged(opzero.cast)(X, "bfloat16")


def test_a_function_that_permutes_also_serves_outside_a_block():
    assert_array_equal(merged(lambda x: neg(neg(x).permute(1, 0)))(X), X.T)


def test_the_memory_of_another_librarys_result_may_outlive_it():
    class Wrapped:
        def __init__(self, array):
            self.array = array

        def __dlpack__(self, **options):
            return self.array.__dlpack__(**options)

    opzero.register_framework(Wrapped, lambda _, *made: Wrapped(opzero.zero_(np.empty(*made))))
    assert_array_equal(merged(lambda x: neg(x).array)(Wrapped(X)), -X)


def test_a_plan_counts_every_launch_and_writes_no_argument():
    @merged
    def step(x):
        if opzero.amax(x) > 0:
            list(map(add_, [x], [1]))
        add_(x, x.max().item())

    x = X.copy()
    assert step.plan(x).launch_count == 3
    assert_array_equal(x, X)


def test_errors_and_warnings_keep_their_place():
    def fails(x):
        add_(x, 1)
        warnings.warn(str(sorted(locals())), stacklevel=1)
        return x[9]

    places = []
    for function in (fails, merged(fails)):
        x = np.zeros(1)
        with pytest.warns(match="'x'") as caught, pytest.raises(IndexError) as raised:
            function(x)
        last = traceback.extract_tb(raised.tb)[-1]
        places.append((x.item(), str(caught[0].message), caught[0].lineno, *last, last.colno))
    assert places[0] == places[1]


def test_generators_and_coroutines_run_unmerged():
    async def negated():
        return neg(X)

    assert_array_equal(asyncio.run(merged(negated)()), -X)
    assert_array_equal(next(merged(lambda: (yield neg(X)))()), -X)


def test_a_function_is_freed():
    names = {"neg": neg}
    exec("def function(x): return neg(x)", names)
    merged(names["function"])(X)
    code = weakref.ref(names.pop("function").__code__)
    gc.collect()
    assert code() is None


INTERRUPTED = """
import random, signal, numpy as np, opzero
signal.signal(signal.SIGALRM, signal.default_int_handler)
x, rng = np.zeros(4), random.Random(0)
function = opzero.merged(lambda x: opzero.neg(opzero.add(x, 1)))
for count in range(1, 501):
    try:
        signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-5, 3e-4))
        while True:
            function(x)
            with opzero.merge() as calls:
                calls.keep(opzero.neg(x))
    except KeyboardInterrupt as error:
        kept = error  # With its frames, as an interactive session does.
    assert opzero.add_(x, 1)[0] == count == -function(x)[0] - 1
"""


def test_calls_work_after_an_interrupt():
    run_python(INTERRUPTED)
