"""Times opzero beside PyTorch eager, and checks that they agree. See docs/performance.md."""

import argparse
import ctypes
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from driver import Driver, RefusedError
from workloads import WORKLOADS, Mode, Workload

Tensors = Sequence[torch.Tensor]
# Runs its calls this many times, and gives the seconds per call.
Timer = Callable[[int], float]

# Short calls are timed in batches this long, beside which a clock or a GPU's wait costs nothing.
BATCH_SECONDS = 2e-3
# Lengths up to this one are left to add_tiny, and to warming up.
TINY = 16


class MismatchError(Exception):
    """The two results differ."""


@dataclass(frozen=True)
class Contest:
    """Both sides' calls on the same tensors."""

    ours: Timer
    peer: Timer


@dataclass(frozen=True)
class Bench:
    driver: Driver
    device: str
    rounds: int
    turn_seconds: float

    def wait(self) -> None:
        if self.device == "cuda":
            torch.cuda.synchronize()

    def make_tensors(self, workload: Workload) -> Tensors:
        torch.manual_seed(0)
        inputs = [x.fill(x.shape).to(self.device, x.dtype) for x in workload.inputs]
        outputs = [
            torch.zeros(y.shape, dtype=y.dtype, device=self.device) for y in workload.outputs
        ]
        self.wait()
        return inputs + outputs

    def contest(self, workload: Workload, calls: Sequence[Tensors]) -> Contest:
        prepared = self.driver.prepare(workload.operator, [workload.arguments(*c) for c in calls])
        launch_only = workload.mode is Mode.LAUNCH_ONLY
        eager_calls = [partial(workload.eager, *call) for call in calls]

        def ours(repeats: int) -> float:
            seconds = self.driver.time(prepared, repeats, launch_only=launch_only)
            return seconds / (repeats * len(calls))

        def peer(repeats: int) -> float:
            batch = eager_calls * repeats
            start = time.perf_counter()
            for call in batch:
                call()
            self.wait()
            return (time.perf_counter() - start) / len(batch)

        return Contest(ours, peer)

    def check(self, workload: Workload, tensors: Tensors) -> None:
        """Runs opzero once on the tensors, and PyTorch on copies."""
        expected = workload.eager(*(tensor.clone() for tensor in tensors))
        self.wait()
        self.contest(workload, [tensors]).ours(1)
        results = tensors[len(workload.inputs) :] or tensors[:1]
        wanted = expected if isinstance(expected, tuple) else (expected,)
        for got, want in zip(results, wanted, strict=True):
            close = got == want
            if workload.tolerance:
                close = (got - want).abs() <= workload.tolerance * (want.abs() + want.abs().mean())
            if not close.all():
                raise MismatchError(f"{int((~close).sum())} of {close.numel()} values differ")

    def fastest(self, timer: Timer, repeats: int) -> float:
        """One side's turn."""
        deadline = time.perf_counter() + self.turn_seconds
        best = timer(repeats)
        while time.perf_counter() < deadline:
            best = min(best, timer(repeats))
        return best

    def warm_rounds(self, workload: Workload, tensors: Tensors) -> Iterator[tuple[float, float]]:
        self.check(workload, tensors)
        contest = self.contest(workload, [tensors])
        our_batch, peer_batch = batch_size(contest.ours), batch_size(contest.peer)
        for _ in range(self.rounds):
            yield self.fastest(contest.ours, our_batch), self.fastest(contest.peer, peer_batch)

    def new_shape_rounds(
        self, workload: Workload, tensors: Tensors
    ) -> Iterator[tuple[float, float]]:
        def prefixes(lengths: range) -> list[Tensors]:
            return [[tensor[:length] for tensor in tensors] for length in lengths]

        warm_up = self.contest(workload, prefixes(range(1, TINY + 1)))
        lengths = range(TINY + 1, len(tensors[0]))
        for first in range(min(self.rounds, len(lengths))):
            contest = self.contest(workload, prefixes(lengths[first :: self.rounds]))
            warm_up.ours(10)
            ours = contest.ours(1)
            warm_up.peer(10)
            yield ours, contest.peer(1)
        for output in tensors[len(workload.inputs) :]:
            output.zero_()
        self.check(workload, tensors)

    def measure(self, workload: Workload) -> list[str]:
        """The cells of the workload's row."""
        rounds = self.new_shape_rounds if workload.mode is Mode.NEW_SHAPES else self.warm_rounds
        ours, peer = zip(*rounds(workload, self.make_tensors(workload)), strict=True)
        ratios = [theirs / mine for mine, theirs in zip(ours, peer, strict=True)]
        return [
            microseconds(statistics.median(ours)),
            microseconds(statistics.median(peer)),
            f"{statistics.median(ratios):.2f}",
            f"{min(ratios):.2f} to {max(ratios):.2f}",
        ]


def batch_size(timer: Timer) -> int:
    size = 1
    timer(size)
    while size * timer(size) < BATCH_SECONDS:
        size *= 2
    return size


def microseconds(seconds: float) -> str:
    value = seconds * 1e6
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def print_row(name: str, cells: Sequence[str]) -> None:
    print(f"| {name:18} |", " | ".join(f"{cell:>14}" for cell in cells), "|", flush=True)


def keep_freed_memory() -> None:
    """Spares PyTorch's calls that allocate the page faults of fresh memory."""
    trim_threshold, mmap_max = -1, -4
    libc = ctypes.CDLL(None)
    libc.mallopt(trim_threshold, -1)
    libc.mallopt(mmap_max, 0)


def describe(device: str) -> str:
    if device == "cuda":
        return str(torch.cuda.get_device_name())
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.split(": ")[1] for line in lines if line.startswith("model name")), "CPU")
    return f"{model}, {torch.get_num_threads()} threads"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="default: " + " ".join(WORKLOADS))
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--turn", type=float, default=0.1, help="seconds per side and round")
    parser.add_argument("--drivers", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in WORKLOADS]:
        parser.error(f"no workload is called {', '.join(unknown)}; --help lists them")
    if arguments.threads < 1 or arguments.rounds < 1:
        parser.error("--threads and --rounds must be positive")
    return arguments


def main() -> int:
    keep_freed_memory()
    arguments = parse_arguments()
    # This sets OpenMP's count, which opzero follows too.
    torch.set_num_threads(arguments.threads)
    flavor = "cuda" if arguments.device == "cuda" else "host"
    try:
        driver = Driver(arguments.drivers / f"driver_{flavor}.so")
    except (OSError, RefusedError) as error:
        sys.exit(f"the {flavor} flavor cannot run: {error}")
    if arguments.device == "cuda" and not torch.cuda.is_available():
        sys.exit(f"the PyTorch of {sys.executable} has no CUDA; set OPZERO_PEER_PYTHON")

    bench = Bench(driver, arguments.device, arguments.rounds, arguments.turn)
    print(f"{describe(arguments.device)}; PyTorch {torch.__version__} eager\n")
    print_row("Workload", ["opzero, µs", "PyTorch, µs", "Speed ratio", "Its range"])
    print_row("-" * 18, ["-" * 13 + ":"] * 4)
    status = 0
    for name in arguments.names or WORKLOADS:
        try:
            cells = bench.measure(WORKLOADS[name])
        except RefusedError as error:
            status, cells = 1, [f"refused: {error}"]
        except MismatchError as error:
            status, cells = 1, [f"WRONG: {error}"]
        print_row(name, cells)
    return status


if __name__ == "__main__":
    sys.exit(main())
