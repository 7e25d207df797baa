"""Times opzero beside its peers, and checks that they agree. See docs/performance.md."""

import argparse
import multiprocessing
import os
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import load
import report
import torch
from contest import Bench, keep_freed_memory, require_inductor_simd
from driver import Driver, RefusedError
from language_workloads import LANGUAGE_WORKLOADS
from markers import docs_folder, rewrite
from operands import MismatchError, Placement
from variants import VARIANTS
from workloads import WORKLOADS, Case, Timed, Workload


@dataclass
class Run:
    setting: str
    results: report.Results = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)


def describe(options: argparse.Namespace) -> str:
    peers = f"PyTorch {torch.__version__}"
    if options.device == "cuda":
        return f"{torch.cuda.get_device_name()}; {peers}"
    if not options.eager_only:
        import cpu_peers

        peers += f", {cpu_peers.VERSIONS}"
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    cpu = {key.strip(): value for key, _, value in (line.partition(": ") for line in lines)}
    threads = "CPU time on one thread" if options.cpu_time else f"{options.threads} threads"
    model = f"{cpu.get('model name', 'CPU')} (family {cpu.get('cpu family', 'unknown')})"
    return f"{model}, {torch.backends.cpu.get_cpu_capability()}, {threads}; {peers}"


def start(options: argparse.Namespace) -> Bench:
    keep_freed_memory()
    # This sets OpenMP's count, which opzero follows too.
    torch.set_num_threads(options.threads)
    torch.set_grad_enabled(False)
    flavor = "cuda" if options.device == "cuda" else "host"
    try:
        driver = Driver(options.drivers / f"driver_{flavor}.so")
    except (OSError, RefusedError) as error:
        sys.exit(f"the {flavor} flavor cannot run: {error}")
    if options.avx2:
        driver.keep_to_avx2()
    if options.device == "cuda":
        if not torch.cuda.is_available():
            sys.exit(f"the PyTorch of {sys.executable} has no CUDA; set OPZERO_PEER_PYTHON")
        torch.backends.cudnn.allow_tf32 = False
    elif not options.eager_only:
        require_inductor_simd()
    clock = time.thread_time if options.cpu_time else time.perf_counter
    return Bench(driver, options.device, clock, options.rounds, options.turn, options.eager_only)


def chosen(options: argparse.Namespace) -> dict[str, Workload]:
    every = LANGUAGE_WORKLOADS[options.device] | WORKLOADS
    usual = every if options.device == "cuda" else WORKLOADS
    return {name: every[name] for name in options.names or usual}


def cases(options: argparse.Namespace) -> Iterator[tuple[str, str, Case, Placement]]:
    for name, workload in chosen(options).items():
        if not options.variants:
            yield name, "", workload.case(), Placement()
        elif workload.timed is Timed.BOTH_PHASES and (workload.target or options.names):
            for variant in options.variants:
                if derived := VARIANTS[variant](workload):
                    yield name, variant, *derived


def run_once(options: argparse.Namespace) -> Run:
    bench = start(options)
    run, workloads = Run(describe(options)), chosen(options)
    for name, variant, case, placement in cases(options):
        title = f"{name} {variant}".strip()
        try:
            result = bench.measure(name, case, placement, workloads[name].timed)
        except (RefusedError, MismatchError) as error:
            run.failures.append(f"{title}: {error}")
            progress = f"FAILED: {error}"
        else:
            run.results[name, variant] = result
            ratios = ", ".join(f"{peer} {ratio:.2f}" for peer, ratio in result.ratios.items())
            progress = f"{report.number(result.ours * 1e6):>9} µs   {ratios}"
        print(f"{title:26}{progress}", file=sys.stderr, flush=True)
    return run


def run_all(options: argparse.Namespace) -> list[Run]:
    if options.runs == 1 and options.eager_only:
        return [run_once(options)]
    # Each run has a process of its own, with new addresses and nothing planned.
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        return list(pool.map(run_once, [options] * options.runs))


def run_under_load(options: argparse.Namespace) -> int:
    bench = load.LoadBench(start(options).driver, options.threads, options.rounds, options.turn)
    results, failures = {}, []
    for name, workload in chosen(options).items():
        if workload.timed is Timed.NEW_SHAPES:
            continue
        try:
            results[name] = bench.measure(workload.case(), workload.timed, options.load)
        except (RefusedError, MismatchError) as error:
            failures.append(f"{name}: {error}")
            continue
        for kind, times in results[name].items():
            print(f"{name:20}{kind:8}{times.slowdown:.2f}", file=sys.stderr, flush=True)
            if times.slowdown > load.MOST_SLOWDOWN:
                failures.append(f"{name}: {times.slowdown:.2f} times one thread's time when {kind}")
    text = f"{describe(options)}.\n\n{load.table(results, options.load)}"
    print(f"\n{text}")
    for failure in failures:
        print(f"FAILED {failure}")
    if options.write and not failures:
        rewrite(docs_folder() / "performance.md", "load", text)
    return 1 if failures else 0


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    language = LANGUAGE_WORKLOADS["cuda"]
    add(
        "names",
        nargs="*",
        help=f"default: {' '.join(WORKLOADS)}; on a GPU also {' '.join(language)}",
    )
    add("--device", choices=("cpu", "cuda"), default="cpu")
    add("--variants", nargs="*", choices=VARIANTS, help="these or all variants, beside eager")
    add("--load", nargs="*", choices=load.LOADS, help="these or all loads, beside one thread")
    add("--eager-only", action="store_true", help="no peer but PyTorch eager")
    add("--cpu-time", action="store_true", help="CPU time on one thread, for a busy machine")
    add("--avx2", action="store_true", help="no side but ONNX Runtime uses AVX-512")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)))
    add("--runs", type=int, default=1, help="report the medians of so many runs")
    add("--rounds", type=int, help="default: 5, or 3 for variants")
    add("--turn", type=float, help="seconds per side and round; 0.04, variants 0.02, load 0.08")
    add("--write", action="store_true", help="put the table and chart in docs/performance.md")
    add("--drivers", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.variants == []:
        options.variants = list(VARIANTS)
    if options.load == []:
        options.load = list(load.LOADS)
    options.eager_only |= bool(options.variants or options.load)
    if options.cpu_time:
        options.threads = 1
    if options.rounds is None:
        options.rounds = 3 if options.variants else 5
    if options.turn is None:
        options.turn = 0.02 if options.variants else 0.08 if options.load else 0.04
    if unknown := [name for name in options.names if name not in WORKLOADS | language]:
        parser.error(f"no workload is called {', '.join(unknown)}; --help lists them")
    if options.variants and (fixed := [name for name in options.names if name in language]):
        parser.error(f"{', '.join(fixed)} cannot go with --variants")
    if min(options.threads, options.runs, options.rounds) < 1:
        parser.error("--threads, --runs and --rounds must be positive")
    if (options.cpu_time or options.avx2) and options.device == "cuda":
        parser.error("--cpu-time and --avx2 are not for a GPU")
    other_mode = options.variants or options.cpu_time or options.device == "cuda"
    if options.load and (other_mode or options.runs > 1):
        parser.error("--load does not go with --variants, --cpu-time, --runs or a GPU")
    whole = options.variants == list(VARIANTS) or options.load == list(load.LOADS)
    whole |= not options.eager_only
    if options.write and (options.names or options.device == "cuda" or not whole):
        parser.error("--write takes a whole table, of the host's workloads, variants or loads")
    return options


def write_docs(results: report.Results, text: str, variants: bool) -> None:
    """Each instruction set has its own tables and chart."""
    docs = docs_folder()
    instructions = torch.backends.cpu.get_cpu_capability().lower()
    table = "variants" if variants else "results"
    picture = f"performance-{instructions}.svg"
    if not variants:
        text = f"![Each workload's ratio to its best peer]({picture})\n\n{text}"
    rewrite(docs / "performance.md", f"{instructions} {table}", text)
    if not variants:
        import chart

        targets = {name: workload.target for name, workload in WORKLOADS.items()}
        rows = [(name, results[name, ""], target) for name, target in targets.items() if target]
        chart.draw(rows, docs / picture)


def main() -> int:
    options = parse_options()
    # For the runs' processes, since OpenBLAS reads it as it loads.
    os.environ["OPENBLAS_NUM_THREADS"] = str(options.threads)
    if options.load:
        return run_under_load(options)
    runs = run_all(options)
    failures = dict.fromkeys(failure for run in runs for failure in run.failures)
    finished = [key for key in runs[0].results if all(key in run.results for run in runs)]
    results = report.merge([{key: run.results[key] for key in finished} for run in runs])
    if options.variants:
        table = report.variant_table(results, options.variants)
    else:
        table = report.workload_table(results, options.device == "cpu" and not options.eager_only)
    basis = f"Medians of {options.runs} runs" if options.runs > 1 else "One run"
    text = f"{runs[0].setting}. {basis}.\n\n{table}"
    print(f"\n{text}")
    for failure in failures:
        print(f"FAILED {failure}")
    if options.write and not failures:
        write_docs(results, text, bool(options.variants))
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
