"""Usage: opinfo.py host [--refresh] | opinfo.py cuda_sim

Runs PyTorch's OpInfo samples through the Python package. On host it runs all, and checks what each
form leaves out against refusals.txt, or rewrites that. On cuda_sim it runs OPZERO_TEST_SAMPLES of
each form, which is 1 by default.
"""

import itertools
import os
import random
import sys
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import opzero
import refusals
import torch
from comparison import MATCHES, Case, cases_of, outcome_of
from opzero import _operators
from runners import Merged, OnDevice
from translations import FORMS, Form

# tests/python/ calls these.
WITHOUT_ENTRY = {
    "aclnnAddRmsNorm",
    "aclnnBatchNormBackward",
    "aclnnConvolutionBackward",
    "aclnnGeGluV3",
    "aclnnRotaryPositionEmbedding",
    "aclnnSoftmaxCrossEntropyWithLogits",
    "aclnnSwiGlu",
    "aclnnTransMatmulWeight",
    "aclnnWeightQuantBatchMatmulV2",
}
MERGED_SAMPLES = 10
FAILED = "FAILED"


def watch_operators() -> set[str]:
    """The C names of the operators that have not run yet, kept up to date."""
    waiting = {name[1:] for name in vars(_operators) if name.startswith("_aclnn")}

    def watched(name: str, call: Any, *args: Any) -> Any:
        result = call(*args)
        waiting.discard(name)
        return result

    for name in waiting:
        setattr(_operators, f"_{name}", partial(watched, name, getattr(_operators, f"_{name}")))
    return waiting


def outcomes(cases: Iterable[Case], module: Any) -> Iterator[tuple[Case, str]]:
    for case in cases:
        try:
            if outcome := outcome_of(case, module):
                yield case, outcome
        except Exception as error:
            print(f"{FAILED}: {case}\n{error!r}\n")
            yield case, FAILED


def counted(results: Iterable[tuple[Case, str]]) -> Counter[str]:
    return Counter(outcome for _, outcome in results)


def some_matching(form: Form, cases: Iterable[Case], count: int) -> Iterator[Case]:
    """A seeded choice among the cases that match on host and have elements."""
    filled = [
        case
        for case in cases
        if all(x.numel() > 0 for x in case.args if isinstance(x, torch.Tensor))
    ]
    random.Random(form.entry + form.label).shuffle(filled)
    return itertools.islice((c for c in filled if outcome_of(c, opzero) in MATCHES), count)


def report(title: str, counts: Counter[str]) -> None:
    print(f"\n| {title} | Samples |\n|---|--:|")
    for outcome, count in sorted(
        counts.most_common(), key=lambda row: "" if row[0] in MATCHES else row[0].partition(":")[0]
    ):
        print(f"| {outcome} | {count:,} |")


def all_match(title: str, counts: Counter[str]) -> list[str]:
    report(title, counts)
    return [] if counts and set(counts) <= set(MATCHES) else [f"{title}: some samples do not match"]


def run_on_host(*, refresh: bool) -> list[str]:
    counts: Counter[str] = Counter()
    merged: Counter[str] = Counter()
    left_out: list[str] = []
    for form in FORMS:
        cases = list(cases_of(form))
        results = list(outcomes(cases, opzero))
        left_out += refusals.lines_for(form, results)
        own = counted(results)
        counts += own
        if FAILED not in own:
            merged += counted(outcomes(some_matching(form, cases, MERGED_SAMPLES), Merged()))
    report("On host", counts)
    problems = all_match("On host, merged", merged)
    if counts[FAILED]:
        return [*problems, "some samples do not match"]
    if refresh:
        refusals.write(left_out)
        return problems
    return problems + refusals.changes(left_out)


def run_on_simulator(waiting: set[str]) -> list[str]:
    opzero.set_flavor("cuda_sim")
    count = int(os.getenv("OPZERO_TEST_SAMPLES", "1"))
    unrun = set(waiting)
    chosen = [case for form in FORMS for case in some_matching(form, cases_of(form), count)]
    # Choosing ran them on host.
    waiting |= unrun
    return all_match("On cuda_sim", counted(outcomes(chosen, OnDevice())))


def main(flavor: str, *options: str) -> int:
    warnings.simplefilter("ignore")
    waiting = watch_operators()
    if flavor == "host":
        problems = run_on_host(refresh="--refresh" in options)
    else:
        problems = run_on_simulator(waiting)
    if waiting != WITHOUT_ENTRY:
        problems.append(f"these ran or did not, unexpectedly: {sorted(waiting ^ WITHOUT_ENTRY)}")
    print(f"\n{len({form.entry for form in FORMS})} entries in {len(FORMS)} forms")
    for problem in problems:
        print(f"{FAILED}: {problem}")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
