"""Times opzero on all its threads beside opzero on one, while the cores are not its own."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import torch
from contest import BATCH_SECONDS, let_pools_sleep
from driver import Driver
from operands import MismatchError, Placement, make_tensors
from report import line, number
from workloads import Case, Tensors, Timed

# All threads may take at most this many times what one takes.
MOST_SLOWDOWN = 2.0
# It says that it has started, and ends by itself if the benchmark is killed.
SPIN = """
import os, sys
print(flush=True)
while os.getppid() == int(sys.argv[1]):
    sum(range(100_000))
"""


@contextmanager
def busy_cores() -> Iterator[None]:
    """Another process spins on each core."""
    with ExitStack() as stack:
        for core in os.sched_getaffinity(0):
            command = [sys.executable, "-S", "-c", SPIN, str(os.getpid())]
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            stack.callback(process.kill)
            os.sched_setaffinity(process.pid, {core})
            if not (process.stdout and process.stdout.readline()):
                raise RuntimeError("a busy process did not start")
        yield


@contextmanager
def one_core() -> Iterator[None]:
    """Every thread of this process is pinned to the same core."""

    def pin(cores: set[int]) -> None:
        for thread in Path("/proc/self/task").iterdir():
            with suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread.name), cores)

    cores = os.sched_getaffinity(0)
    pin({min(cores)})
    try:
        yield
    finally:
        pin(cores)


LOADS: dict[str, Callable[[], AbstractContextManager[None]]] = {
    "busy": busy_cores,
    "pinned": one_core,
}


@dataclass(frozen=True)
class Times:
    """Mean seconds for a call."""

    all_threads: float
    one_thread: float

    @property
    def slowdown(self) -> float:
        return self.all_threads / self.one_thread


def bits_after(run: Callable[[int], int], results: Tensors, start: Tensors) -> list[torch.Tensor]:
    for result, values in zip(results, start, strict=True):
        result.copy_(values)
    let_pools_sleep()
    run(1)
    return [result.flatten().view(torch.uint8).clone() for result in results]


@dataclass(frozen=True)
class LoadBench:
    driver: Driver
    threads: int
    rounds: int
    turn_seconds: float

    def mean_seconds(self, run: Callable[[int], int], batch: int, threads: int) -> float:
        torch.set_num_threads(threads)
        let_pools_sleep()
        run(1)
        calls, start = 0, time.perf_counter()
        while (took := time.perf_counter() - start) < self.turn_seconds or not calls:
            run(batch)
            calls += batch
        return took / calls

    def measure(self, case: Case, timed: Timed, loads: Sequence[str]) -> dict[str, Times]:
        tensors = make_tensors(case, Placement(), "cpu")
        run = self.driver.prepare_case(case.calls(*tensors), timed is Timed.LAUNCH_ONLY)
        outputs = tensors[len(case.inputs) :]
        start = [torch.full_like(output, 7) for output in outputs] or [tensors[0].clone()]
        results = outputs or tensors[:1]
        idle_bits = bits_after(run, results, start)
        batch, began = 1, time.perf_counter()
        while time.perf_counter() < began + BATCH_SECONDS:
            run(batch := 2 * batch)
        times = {}
        for load in loads:
            with LOADS[load]():
                turns = [
                    [self.mean_seconds(run, batch // 2, threads) for threads in (1, self.threads)]
                    for _ in range(self.rounds)
                ]
                bits = bits_after(run, results, start)
            if not all(map(torch.equal, bits, idle_bits)):
                raise MismatchError(f"its bits differ when {load}")
            one_thread, all_threads = map(statistics.mean, zip(*turns, strict=True))
            times[load] = Times(all_threads, one_thread)
        return times


def table(results: dict[str, dict[str, Times]], loads: Sequence[str]) -> str:
    headings = (f"{load.capitalize()}: all threads, µs | One, µs | Slowdown" for load in loads)
    lines = [line(("Workload", *headings)), "|---|" + "--:|" * 3 * len(loads)]
    for name, times in results.items():
        cells = [name]
        for each in times.values():
            cells += [number(each.all_threads * 1e6), number(each.one_thread * 1e6)]
            cells.append(f"{each.slowdown:.2f}")
        lines.append(line(cells))
    return "\n".join(lines)
