"""A queue of GoogleTest cases, shared among processes."""

import re
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from processes import Process

POLL_SECONDS = 0.02
EXCERPT_LINES = 30


@dataclass(frozen=True)
class Job:
    """Some of a program's cases, for one process."""

    program: str
    command: tuple[str, ...]
    cases: tuple[str, ...]


def listed_cases(listing: str) -> list[str]:
    """From the output of --gtest_list_tests."""
    cases, suite = [], ""
    for indent, name in re.findall(r"^( *)(\S+) *(?:#.*)?$", listing, re.MULTILINE):
        if not indent:
            suite = name
        elif "DISABLED_" not in suite + name:
            cases.append(suite + name)
    return cases


def started_cases(output: str) -> list[tuple[str, str | None, str]]:
    """Each one's name, its verdict if it got to one, and what was printed from its start on."""
    parts = re.split(r"\[ RUN      \] (\S+)\n", output)
    cases = []
    for name, text in zip(parts[1::2], parts[2::2], strict=True):
        verdict = re.search(rf"\[ +(OK|FAILED|SKIPPED) +\] {re.escape(name)}[ ,]", text)
        cases.append((name, verdict[1], text[: verdict.start()]) if verdict else (name, None, text))
    return cases


class Queue:
    """A device fault would fail every later case of its process, so a process stops at its first
    failure. Its other cases, like those behind a crash or a hang, start again in a new one."""

    def __init__(
        self,
        logs: Path,
        environment: Mapping[str, str],
        hang_seconds: float,
        say: Callable[[str], None],
    ) -> None:
        self.tallies: dict[str, Counter[str]] = defaultdict(Counter)
        self._logs = logs
        self._environment = environment
        self._hang_seconds = hang_seconds
        self._say = say
        self._started = 0

    def run(self, jobs: Iterable[Job], processes: int, deadline: float) -> None:
        waiting = deque(jobs)
        running: dict[Process, Job] = {}
        try:
            while (waiting or running) and time.monotonic() < deadline:
                while waiting and len(running) < processes:
                    job = waiting.popleft()
                    running[self._start(job)] = job
                time.sleep(POLL_SECONDS)
                for process in list(running):
                    if ending := self._ending(process):
                        rest = self._count(running.pop(process), process, ending)
                        if rest.cases:
                            waiting.appendleft(rest)
        finally:
            for process in running:
                process.end()
        waiting.extend(self._count(job, process, None) for process, job in running.items())
        for job in waiting:
            self.tallies[job.program]["out of time"] += len(job.cases)

    def _start(self, job: Job) -> Process:
        self._started += 1
        options = ("--gtest_fail_fast", "--gtest_color=no", "--gtest_filter=" + ":".join(job.cases))
        log = self._logs / f"{self._started:03}-{job.program}.log"
        return Process(job.command + options, log, self._environment)

    def _ending(self, process: Process) -> str | None:
        if (status := process.status()) is not None:
            return f"ended by signal {-status}" if status < 0 else f"ended with status {status}"
        if process.seconds_silent() < self._hang_seconds:
            return None
        process.end()
        return f"printed nothing for {self._hang_seconds:g} s"

    def _count(self, job: Job, process: Process, ending: str | None) -> Job:
        """Returns what is left of the job. With no `ending`, it was stopped at the deadline."""
        tally = self.tallies[job.program]
        left = list(job.cases)
        for name, verdict, text in started_cases(process.output()):
            if name not in left or (verdict is None and ending is None):
                continue
            left.remove(name)
            if verdict in ("OK", "SKIPPED"):
                tally["passed" if verdict == "OK" else "skipped"] += 1
                continue
            tally["failed"] += 1
            self._show(f"{job.program}/{name} {'failed' if verdict else ending}", process, text)
            return replace(job, cases=tuple(left))
        if ending is not None and (process.status() != 0 or left):
            # No case is to blame: it could not start, or a sanitizer or a destructor objected.
            tail = "\n".join(process.output().splitlines()[-EXCERPT_LINES:])
            self._show(f"{job.program} {ending}", process, tail)
            made_no_progress = len(left) == len(job.cases)
            tally["failed"] += len(left) if made_no_progress else 1
            if made_no_progress:
                left = []
        return replace(job, cases=tuple(left))

    def _show(self, headline: str, process: Process, text: str) -> None:
        self._say(f"--- {headline}; see {process.log}")
        for line in text.splitlines()[:EXCERPT_LINES]:
            self._say(line)
