"""Usage: opinfo.py host PAGE | opinfo.py cuda_sim

Runs PyTorch's OpInfo samples through the Python package. On host it runs all, and checks the counts
in the page. On cuda_sim it runs OPZERO_TEST_SAMPLES of each form, which is 1 by default.
"""

import itertools
import os
import random
import re
import sys
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import opzero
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


def outcomes(cases: Iterable[Case], module: Any) -> Iterator[str]:
    for case in cases:
        try:
            if outcome := outcome_of(case, module):
                yield outcome
        except Exception as error:
            print(f"{FAILED}: {case}\n{error!r}\n")
            yield FAILED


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


def pooled(counts: Counter[str]) -> Counter[str]:
    """How samples divide between the kinds of match depends on the CPU."""
    pool: Counter[str] = Counter()
    for outcome, count in counts.items():
        pool["match" if outcome in MATCHES else outcome] += count
    return pool


def documented(page: Path) -> Counter[str]:
    table = page.read_text().partition("| On host | Samples |")[2].partition("\n\n")[0]
    rows = re.findall(r"^\| (.*) \| ([\d,]+) \|$", table, re.MULTILINE)
    return Counter({outcome: int(count.replace(",", "")) for outcome, count in rows})


def all_match(title: str, counts: Counter[str]) -> list[str]:
    report(title, counts)
    return [] if set(pooled(counts)) == {"match"} else [f"{title}: some samples do not match"]


def run_on_host(page: Path) -> list[str]:
    counts: Counter[str] = Counter()
    merged: Counter[str] = Counter()
    for form in FORMS:
        cases = list(cases_of(form))
        own = Counter(outcomes(cases, opzero))
        counts += own
        if FAILED not in own:
            merged.update(outcomes(some_matching(form, cases, MERGED_SAMPLES), Merged()))
    report("On host", counts)
    problems = all_match("On host, merged", merged)
    if pooled(counts) != pooled(documented(page)):
        problems.append(f"the counts on host are not those in {page.name}")
    return problems


def run_on_simulator(waiting: set[str]) -> list[str]:
    opzero.set_flavor("cuda_sim")
    count = int(os.getenv("OPZERO_TEST_SAMPLES", "1"))
    unrun = set(waiting)
    chosen = [case for form in FORMS for case in some_matching(form, cases_of(form), count)]
    # Choosing ran them on host.
    waiting |= unrun
    return all_match("On cuda_sim", Counter(outcomes(chosen, OnDevice())))


def main(flavor: str, *page: str) -> int:
    warnings.simplefilter("ignore")
    waiting = watch_operators()
    problems = run_on_host(Path(*page)) if flavor == "host" else run_on_simulator(waiting)
    if waiting != WITHOUT_ENTRY:
        problems.append(f"these ran or did not, unexpectedly: {sorted(waiting ^ WITHOUT_ENTRY)}")
    print(f"\n{len({form.entry for form in FORMS})} entries in {len(FORMS)} forms")
    for problem in problems:
        print(f"{FAILED}: {problem}")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
