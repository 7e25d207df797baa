"""A child process whose output goes to a log."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path


class Process:
    def __init__(self, command: Sequence[str], log: Path, environment: Mapping[str, str]) -> None:
        self.log = log
        with log.open("wb") as output:
            # In a group of its own, so that its children can be ended with it.
            self._child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                env=environment,
                start_new_session=True,
            )

    def status(self) -> int | None:
        return self._child.poll()

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def seconds_silent(self) -> float:
        return time.time() - self.log.stat().st_mtime

    def end(self) -> None:
        if self.status() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._child.pid, signal.SIGKILL)
            self._child.wait()

    def finish(self, seconds: float) -> int | None:
        """Its status, or None if it had to be ended."""
        try:
            return self._child.wait(seconds)
        except subprocess.TimeoutExpired:
            return None
        finally:
            self.end()
