"""Times whole models through torch.compile, beside their peers. See docs/performance.md."""

import argparse
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar

import model_sides as sides
import torch
import transformers
from contest import (
    Result,
    Side,
    keep_freed_memory,
    let_pools_sleep,
    require_inductor_simd,
    summarise,
)
from markers import docs_folder, rewrite
from model_memory import map_large_blocks_apart, peak_bytes
from model_sides import EAGER, FROZEN_OPZERO, INDUCTOR, ONNX_RUNTIME, OPZERO, RIVALS, Turn
from model_workloads import MODELS, Call, Inputs
from report import against, line, number
from torch._inductor.runtime.cache_dir_utils import cache_dir

T = TypeVar("T")
# By a model's name, the batch size and our side.
Results = dict[tuple[str, int, str], Result]

SIDES = [*dict.fromkeys(side for ours, peers in RIVALS.items() for side in (*peers, ours))]
TURN_SECONDS = 0.15
# Of the largest element of all that a model gives.
TOLERANCE = 1e-4
# In 16 bits, a side may be so many times as far from float32's results as eager is.
TIMES_EAGERS_ERROR = 3
# Inductor's cold first call should take so many times ours.
FIRST_CALL_TARGET = 4


def start(cache: Path, options: argparse.Namespace) -> None:
    keep_freed_memory()
    torch.set_num_threads(options.threads)
    torch.backends.cudnn.allow_tf32 = False
    # Inductor would reuse a kernel that it compiled for another thread count.
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(cache / f"threads-{options.threads}")


def placed(name: str, batch: int, device: str, dtype: str) -> tuple[Call, Inputs]:
    """The same weights and inputs whatever the device, but for their rounding."""
    module, floats = MODELS[name].module(), getattr(torch, dtype)
    inputs = MODELS[name].inputs(module.model.config, batch)
    moved = (x.to(device, floats if x.is_floating_point() else x.dtype) for x in inputs)
    return module.to(device, floats), tuple(moved)


def widened(results: Inputs) -> Inputs:
    return tuple(x.float() for x in results)


def require_close(turns: dict[str, Turn], in_float32: Turn | None) -> None:
    """To eager's results, or to those in float32 if the sides run in 16 bits."""
    eagers = widened(turns[EAGER]())
    expected = in_float32() if in_float32 else eagers
    bound = max(
        max(TOLERANCE * x.abs().max().item(), TIMES_EAGERS_ERROR * (y - x).abs().max().item())
        for x, y in zip(expected, eagers, strict=True)
    )
    for side in [*turns][1:]:
        message = partial("{} differs from eager: {}".format, side)
        results = widened(turns[side]())
        torch.testing.assert_close(results, expected, rtol=0, atol=bound, msg=message)


def seconds(turn: Turn) -> float:
    began = time.perf_counter()
    if turn()[0].is_cuda:
        torch.cuda.synchronize()
    return time.perf_counter() - began


def fastest_of_turn(turn: Turn) -> float:
    let_pools_sleep()
    times = [seconds(turn)]
    while sum(times) < TURN_SECONDS:
        times.append(seconds(turn))
    return min(times)


def measure(name: str, options: argparse.Namespace) -> Results:
    start(options.cache, options)
    if options.device == "cpu" and any(INDUCTOR in side for side in options.sides):
        require_inductor_simd()
    model, results = MODELS[name], {}
    allowed = (OPZERO, *RIVALS[OPZERO]) if model.trains else SIDES
    for batch in options.batches:
        torch.compiler.reset()
        module, inputs = placed(name, batch, options.device, options.dtype)
        exported = options.cache / f"onnx-{transformers.__version__}" / f"{name}-{batch}.onnx"
        prepare = sides.training if model.trains else sides.inference
        turns = {
            side: sides.on_onnx_runtime(module, inputs, exported)
            if side == ONNX_RUNTIME
            else prepare(side, module, inputs)
            for side in SIDES
            if side == EAGER or (side in allowed and side in options.sides)
        }
        in_float32 = None
        if options.dtype != "float32":
            in_float32 = prepare(EAGER, *placed(name, batch, options.device, "float32"))
        require_close(turns, in_float32)
        timed = {side: Side(side, lambda _: None) for side in turns}
        for _ in range(options.rounds):
            for side, turn in turns.items():
                timed[side].rounds.append(fastest_of_turn(turn))
        for ours in RIVALS.keys() & timed.keys() if options.rounds else []:
            peers = [timed[peer] for peer in RIVALS[ours] if peer in timed]
            results[name, batch, ours] = summarise(timed[ours], peers, [], workspace=0)
    return results


def first_calls(name: str, options: argparse.Namespace) -> list[float]:
    """Ours and Inductor's, with empty caches, once Dynamo has been loaded."""
    with tempfile.TemporaryDirectory() as cache:
        # Inductor keeps its precompiled headers among the temporary files.
        tempfile.tempdir = cache
        start(Path(cache), options)
        model, times = MODELS[name], []
        module, inputs = placed(name, 1, options.device, options.dtype)
        prepare = sides.training if model.trains else sides.inference
        torch.compile(lambda x: x + 1, backend="aot_eager")(torch.ones(2))
        for side in (OPZERO, INDUCTOR):
            torch.compiler.reset()
            times.append(seconds(prepare(side, module, inputs)))
        return times


def peaks(name: str, options: argparse.Namespace) -> list[int]:
    """Ours and eager's at the largest batch, once Dynamo has been loaded."""
    map_large_blocks_apart()
    torch.set_num_threads(options.threads)
    model = MODELS[name]
    module, inputs = placed(name, max(options.batches), options.device, options.dtype)
    prepare = sides.training if model.trains else sides.inference
    sides.inference(OPZERO, torch.neg, (torch.ones(2),))()
    return [peak_bytes(partial(prepare, side, module, inputs)) for side in (OPZERO, EAGER)]


def in_new_processes(job: Callable[[str], T], names: Iterable[str]) -> Iterator[T]:
    for name in names:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            yield pool.submit(job, name).result()


def rows_of(results: Results) -> Iterator[str]:
    for name, batch in dict.fromkeys(key[:2] for key in results):
        cells = [MODELS[name].title, str(batch)]
        for ours, peers in RIVALS.items():
            result = results.get((name, batch, ours))
            cells.append(number(result.ours * 1e3) if result else "")
            ratios = result.ratios if result else {}
            cells += [against(ratios[peer], 1) if peer in ratios else "" for peer in peers]
        yield line(cells)


def of_side(results: Results, ours: str) -> dict[str, Result]:
    return {
        f"{MODELS[name].title}, {batch}": result
        for (name, batch, side), result in results.items()
        if side == ours
    }


def speed_table(options: argparse.Namespace) -> str:
    headings = [cell for ours, peers in RIVALS.items() for cell in (f"{ours}, ms", *peers)]
    lines = [line(("Model", "Batch", *headings)), "|---|" + "--:|" * (1 + len(headings))]
    results: Results = {}
    for found in in_new_processes(partial(measure, options=options), options.names):
        results |= found
        print(*rows_of(found), sep="\n", file=sys.stderr, flush=True)
    means = [
        f"{statistics.geometric_mean(result.ratio for result in own.values()):.2f} for {ours}"
        for ours in RIVALS
        if (own := of_side(results, ours))
    ]
    if options.write:
        import chart

        # The training step cannot be frozen.
        best = of_side(results, OPZERO) | of_side(results, FROZEN_OPZERO)
        rows = [(title, result, 1.0) for title, result in best.items()]
        chart.draw(rows, docs_folder() / "performance-models.svg")
    summary = f"Geometric mean against the best peer: {', and '.join(means)}."
    if not results:
        return "Every side matches eager."
    return "\n".join((*lines, *rows_of(results), "", f"Medians of {options.rounds}. {summary}"))


def first_call_table(options: argparse.Namespace) -> str:
    lines = [line(("Model", "opzero, s", "Inductor, s", "Ratio")), "|---|--:|--:|--:|"]
    found = in_new_processes(partial(first_calls, options=options), options.names)
    for name, (ours, theirs) in zip(options.names, found, strict=True):
        ratio = against(theirs / ours, FIRST_CALL_TARGET)
        lines.append(line((MODELS[name].title, f"{ours:.1f}", f"{theirs:.1f}", ratio)))
        print(lines[-1], file=sys.stderr, flush=True)
    return "\n".join(lines)


def memory_table(options: argparse.Namespace) -> str:
    lines = [line(("Model", "opzero, MiB", "eager, MiB", "Ratio")), "|---|--:|--:|--:|"]
    found = in_new_processes(partial(peaks, options=options), options.names)
    for name, (ours, theirs) in zip(options.names, found, strict=True):
        sizes = (f"{size / 2**20:,.0f}" for size in (ours, theirs))
        lines.append(line((MODELS[name].title, *sizes, against(theirs / ours, 1))))
        print(lines[-1], file=sys.stderr, flush=True)
    return "\n".join(lines)


# By their sections of the docs.
TABLES = {"models": speed_table, "first call": first_call_table, "memory": memory_table}


def describe(options: argparse.Namespace) -> str:
    machine = f"{torch.backends.cpu.get_cpu_capability()}, {options.threads} threads"
    if options.device == "cuda":
        machine = torch.cuda.get_device_name()
    dtype = "" if options.dtype == "float32" else f", {options.dtype}"
    peers = f", ONNX Runtime {version('onnxruntime')}" if ONNX_RUNTIME in options.sides else ""
    return f"{machine}{dtype}; PyTorch {torch.__version__}{peers}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", choices=list(MODELS), help="default: all")
    add("--device", choices=("cpu", "cuda"), default="cpu")
    add("--dtype", choices=("float32", "bfloat16"), default="float32")
    add("--batches", type=int, nargs="+", default=[1, 8])
    add("--sides", nargs="+", choices=SIDES, default=SIDES, help="eager always runs")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)))
    add("--rounds", type=int, default=3, help="0 only compiles and checks")
    instead = partial(add, action="store_const", dest="section", default="models")
    instead("--first-call", const="first call", help="time that instead, with empty caches")
    instead("--memory", const="memory", help="measure its peak instead")
    add("--write", action="store_true", help="put the table and chart in docs/performance.md")
    options = parser.parse_args()
    if options.rounds < 0 or min(options.threads, *options.batches) < 1:
        parser.error("--threads and --batches must be positive, and --rounds not negative")
    if options.device == "cuda" and not torch.cuda.is_available():
        sys.exit(f"the PyTorch of {sys.executable} has no CUDA; set OPZERO_PEER_PYTHON")
    if options.device == "cuda" and options.section == "memory":
        parser.error("--memory is not for a GPU")
    if (options.device, options.dtype) != ("cpu", "float32"):
        if options.write:
            parser.error("--write takes the host's tables in float32")
        options.sides = [side for side in options.sides if side != ONNX_RUNTIME]
    options.names = options.names or list(MODELS)
    options.cache = Path(cache_dir())
    table = TABLES[options.section](options)
    text = f"{describe(options)}.\n\n{table}"
    print(text)
    if options.write:
        rewrite(docs_folder() / "performance.md", options.section, text)


if __name__ == "__main__":
    main()
