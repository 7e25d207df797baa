"""Tests and measures opzero on this machine's GPU.

Exits with 0 if all that ran passed, 3 if there is no device or nothing could run, and 1 otherwise.
"""

import argparse
import math
import os
import re
import shutil
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from enum import Enum
from fnmatch import fnmatchcase
from importlib.util import find_spec
from pathlib import Path

from jobs import Job, Queue, listed_cases
from processes import Process

HERE = Path(__file__).absolute().parent
TOOLKIT = Path(os.getenv("CUDA_HOME", "/usr/local/cuda"))
LIBRARIES = ("libnvrtc.so.13", "libcublasLt.so.13", "libcudnn.so.9")

# In their order, with their limits in seconds.
STAGES = {
    "cases": 270,
    "python": 60,
    "sanitizer": 100,
    "benchmarks": 100,
    "models": 480,
    "rows": 480,
}
# The models get only what the stages before them leave of this.
RUN_SECONDS = 530
# The rows take a run of their own.
USUAL_STAGES = [name for name in STAGES if name != "rows"]
STARTING_SECONDS = 60
SKIPPED_STATUS = 77
NO_DEVICE_STATUS = 3

# Patterns of PROGRAM/SUITE.CASE.
# These watch the device's free memory, so they run first and one at a time.
ALONE = ("conformance/*", "beside/*")
# Then what the simulator says least about, NVIDIA's libraries and CUB. The slowest go last.
FIRST = ("products/*", "*probes/*", "fused_ops/*", "*Sort*")
LAST = ("stress/*",)
# They make a call of CUDA fail, or count the simulator's compilations, or take it for all of CUDA.
SIMULATOR_ONLY = (
    "stress/FaultDeathTest.*",
    "stress/*.ProcessesShareAKernelCache*",
    "stress/*.AChildOfAProcess*",
)
SANITIZED = ("*ManyBlocksAndThreads", "*EveryLengthAround*", "*AroundATile*", "*MixedMatMul*Ggml*")

# A process costs a context on the GPU, which takes as long as a few cases.
CASES_PER_PROCESS = 8


class Verdict(Enum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def rank(name: str) -> int:
    firsts = [place for place, pattern in enumerate(FIRST) if fnmatchcase(name, pattern)]
    return min(firsts, default=len(FIRST) + matches(name, LAST))


def program_path(program: str) -> str:
    return str(HERE / "bin" / f"{program}_cuda")


def jobs_of(
    names: Iterable[str], processes: int, least_cases: int, prefix: tuple[str, ...] = ()
) -> list[Job]:
    groups = defaultdict(list)
    for name in names:
        program, case = name.split("/", 1)
        groups[rank(name), program].append(case)
    jobs = []
    for (_, program), cases in sorted(groups.items()):
        count = min(processes, math.ceil(len(cases) / least_cases))
        command = (*prefix, program_path(program))
        jobs += [Job(program, command, tuple(cases[first::count])) for first in range(count)]
    return jobs


def environment(folders: Sequence[Path]) -> dict[str, str]:
    """In which each of NVIDIA's libraries is looked for in the first of `folders` that has it."""
    found = {next((f for f in folders if (f / name).exists()), None) for name in LIBRARIES}
    search = [str(folder) for folder in folders if folder in found]
    search += filter(None, [os.getenv("LD_LIBRARY_PATH")])
    return {**os.environ, "LD_LIBRARY_PATH": ":".join(search)}


class Run:
    def __init__(self, options: argparse.Namespace, say: Callable[[str], None]) -> None:
        self._options = options
        self._say = say
        self._logs = Path()
        self._deadline = 0.0
        toolkit = [TOOLKIT / "lib64", TOOLKIT / "lib"]
        wheels = [folder for root in sys.path for folder in Path(root).glob("nvidia/*/lib")]
        self._for_programs = environment(toolkit + wheels)
        # PyTorch's cuBLAS fails beside another version's cuBLASLt.
        self._for_python = environment(wheels + toolkit)

    def begin(self, name: str, seconds: float) -> None:
        self._deadline = time.monotonic() + seconds
        self._logs = self._options.out / "logs" / name
        self._logs.mkdir(parents=True, exist_ok=True)
        for log in self._logs.glob("*.log"):
            log.unlink()

    def find_device(self) -> int | None:
        status, output = self._run("find_device", [HERE / "bin/find_device"], self._for_programs)
        self._say(output.rstrip())
        return status

    def cases(self) -> Verdict:
        names, all_listed = self._chosen_cases()
        alone = [name for name in names if matches(name, ALONE)]
        others = [name for name in names if not matches(name, ALONE)]
        processes = self._options.processes
        queue = self._queue()
        queue.run(jobs_of(alone, 1, 1), 1, self._deadline)
        queue.run(jobs_of(others, processes, CASES_PER_PROCESS), processes, self._deadline)
        return self._verdict(queue, all_listed)

    def sanitizer(self) -> Verdict:
        search = f"{os.getenv('PATH', os.defpath)}:{TOOLKIT / 'bin'}"
        if (sanitizer := shutil.which("compute-sanitizer", path=search)) is None:
            self._say(f"compute-sanitizer is neither on PATH nor in {TOOLKIT}")
            return Verdict.SKIPPED
        prefix = (sanitizer, "--error-exitcode", "1")
        status, output = self._run("trial", [*prefix, HERE / "bin/find_device"], self._for_programs)
        if status != 0:
            self._say(output.rstrip())
            refused = re.search(r"^=+ Error: (Device not supported|Failed to init)", output, re.M)
            return Verdict.SKIPPED if refused else Verdict.FAILED
        names, all_listed = self._chosen_cases()
        # Cases that were asked for by name need not be among the usual ones.
        names = [name for name in names if self._options.cases or matches(name, SANITIZED)]
        processes = self._options.processes
        queue = self._queue()
        jobs = [
            Job(f"{tool}-{job.program}", job.command, job.cases)
            for tool in ("memcheck", "racecheck")
            for job in jobs_of(names, processes, 1, (*prefix, "--tool", tool))
        ]
        queue.run(jobs, processes, self._deadline)
        return self._verdict(queue, all_listed)

    def python(self) -> Verdict:
        return self._script_with_wheel([HERE / "gpu_check.py"])

    def rows(self) -> Verdict:
        return self._script_with_wheel([HERE / "rows/opinfo.py", "cuda"])

    def benchmarks(self) -> Verdict:
        options = ["--device=cuda", "--eager-only", "--rounds=3", "--turn=0.05"]
        command = [str(HERE / "bench/compare.py"), f"--drivers={HERE / 'bin'}", *options]
        return self._script(command, self._for_python)

    def models(self) -> Verdict:
        """As many as there is time for. Inductor compiles slowly, so it needs a run of its own."""
        if find_spec("transformers") is None:
            self._say("the models need the transformers package")
            return Verdict.SKIPPED
        sides = ["opzero", "Inductor"] if self._options.stages == ["models"] else ["opzero"]
        options = ["--device=cuda", "--dtype=bfloat16", "--batches=8", "--sides", *sides]
        command = [str(HERE / "bench/compiled_models.py"), *options]
        return self._script_with_wheel(command, if_late=Verdict.SKIPPED)

    def _run(
        self, name: str, command: Sequence[str | Path], variables: dict[str, str]
    ) -> tuple[int | None, str]:
        process = Process(list(map(str, command)), self._logs / f"{name}.log", variables)
        return process.finish(self._deadline - time.monotonic()), process.output()

    def _script_with_wheel(
        self, arguments: Sequence[str | Path], if_late: Verdict = Verdict.FAILED
    ) -> Verdict:
        path = ":".join(filter(None, [str(HERE / "python"), os.getenv("PYTHONPATH")]))
        return self._script(arguments, self._for_python | {"PYTHONPATH": path}, if_late)

    def _script(
        self,
        arguments: Sequence[str | Path],
        variables: dict[str, str],
        if_late: Verdict = Verdict.FAILED,
    ) -> Verdict:
        status, output = self._run("output", [sys.executable, "-B", "-u", *arguments], variables)
        self._say(output.rstrip())
        if status is None:
            self._say("out of time")
            return if_late
        return {0: Verdict.PASSED, SKIPPED_STATUS: Verdict.SKIPPED}.get(status, Verdict.FAILED)

    def _chosen_cases(self) -> tuple[list[str], bool]:
        """And whether every program could list its cases."""
        names, all_listed = [], True
        for path in sorted(HERE.glob("bin/*_cuda")):
            program = path.name.removesuffix("_cuda")
            command = [str(path), "--gtest_list_tests"]
            status, output = self._run(f"list-{program}", command, self._for_programs)
            if status == 0:
                names += [f"{program}/{case}" for case in listed_cases(output)]
            else:
                self._say(f"--- {program} did not list its cases\n{output.rstrip()}")
                all_listed = False
        wanted = self._options.cases or ["*"]
        return [
            n for n in names if matches(n, wanted) and not matches(n, SIMULATOR_ONLY)
        ], all_listed

    def _queue(self) -> Queue:
        return Queue(self._logs, self._for_programs, self._options.hang, self._say)

    def _verdict(self, queue: Queue, all_listed: bool) -> Verdict:
        for program, tally in queue.tallies.items():
            self._say(
                f"{program}: " + ", ".join(f"{n} {what}" for what, n in sorted(tally.items()) if n)
            )
        seen = {what for tally in queue.tallies.values() for what in +tally}
        if "passed" not in seen:
            self._say("no case passed")
        return Verdict.PASSED if all_listed and seen - {"skipped"} == {"passed"} else Verdict.FAILED


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="run.sh", description=__doc__)
    add = parser.add_argument
    add("--stages", nargs="+", choices=STAGES, help="all but rows, or with --cases the first")
    add("--cases", nargs="+", metavar="PATTERN", help="of PROGRAM/SUITE.CASE, as in 'products/*'")
    add("--out", type=Path, default=HERE, help="the folder for report.txt, logs/ and kernels/")
    # Most of a case's time is NVRTC's, on one core.
    cores = min(len(os.sched_getaffinity(0)), 16)
    add("--processes", type=positive, default=cores, help="at a time; by default %(default)s")
    add("--limit", type=positive, metavar="SECONDS", help="for each stage, in place of its own")
    add("--hang", type=positive, default=90, metavar="SECONDS", help="that a case may stay silent")
    options = parser.parse_args()
    options.stages = options.stages or (["cases"] if options.cases else USUAL_STAGES)
    options.out = options.out.absolute()
    return options


def run_stages(options: argparse.Namespace, say: Callable[[str], None]) -> int:
    start = time.monotonic()
    say(f"opzero {(HERE / 'commit').read_text().strip()}, {time.strftime('%FT%TZ', time.gmtime())}")
    run = Run(options, say)
    run.begin("start", STARTING_SECONDS)
    if (status := run.find_device()) != 0:
        return NO_DEVICE_STATUS if status == 1 else 1
    stages = defaultdict(list)
    for name, seconds in STAGES.items():
        if name in options.stages:
            say(f"\n## {name}")
            began = time.monotonic()
            left = start + RUN_SECONDS - began if name == "models" else math.inf
            run.begin(name, options.limit or min(seconds, left))
            verdict = getattr(run, name)()
            say(f"{name} {verdict.value} in {time.monotonic() - began:.0f} s")
            stages[verdict].append(name)
    summary = "; ".join(f"{verdict.value}: {', '.join(names)}" for verdict, names in stages.items())
    say(f"\nAfter {time.monotonic() - start:.0f} s, {summary}")
    return 1 if Verdict.FAILED in stages else 0 if Verdict.PASSED in stages else NO_DEVICE_STATUS


def main() -> int:
    options = parse_options()
    # As an exception, which ends the children too.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    options.out.mkdir(parents=True, exist_ok=True)
    os.environ.setdefault("OPZERO_CACHE_DIR", str(options.out / "kernels"))
    shutil.unpack_archive(HERE / "programs.tar.xz", HERE)
    with (options.out / "report.txt").open("w") as report:

        def say(text: str) -> None:
            for stream in (sys.stdout, report):
                print(text, file=stream, flush=True)

        return run_stages(options, say)


if __name__ == "__main__":
    sys.exit(main())
