"""`opzero run`."""

import errno
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from opzero._command import pytorch
from opzero._command.flavors import RefusedError, environment_of, examine, prefix_of

# A shell's statuses.
_CANNOT_EXECUTE = 126
_NOT_FOUND = 127


def _holds_other_data(path: Path) -> bool:
    """Such as the program itself, for a user who took --trace for a flag."""
    with path.open("rb") as file:
        start = file.read(64)
    return bool(start) and b'"traceEvents"' not in start


def _writable_trace(name: str) -> str:
    """Empties it for the library to add to, unless OPZERO_TRACE shares it with other runs."""
    path = Path(name).absolute()
    try:
        if name.endswith("/") or path.is_dir():
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        if not path.exists():
            import tempfile  # Too slow for runs without a trace.

            tempfile.TemporaryFile(dir=path.resolve().parent).close()
        elif not os.access(path, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        elif path.is_file() and _holds_other_data(path):
            raise OSError(errno.EEXIST, "the file holds something else")
        elif path.is_file() and path != Path(os.getenv("OPZERO_TRACE", "")).absolute():
            os.truncate(path, 0)
    except OSError as error:
        raise RefusedError(f"the trace {path} cannot be written: {error.strerror}") from None
    return str(path)


def _warn_of_pytorch(command: Sequence[str]) -> None:
    """It is no refusal, since the program may never import torch."""
    search = pytorch.search_path_for(command)
    torch, torch_npu = (pytorch.find_package(name, search) for name in ("torch", "torch_npu"))
    if torch and torch_npu and (conflict := pytorch.conflict(torch, torch_npu)):
        print(f"opzero: {conflict}", file=sys.stderr, flush=True)


def run(command: Sequence[str], flavor: str, devices: int | None, trace: str | None) -> int:
    """Becomes the command, and so returns only if that cannot start."""
    prefix = prefix_of(flavor)
    variables = environment_of(prefix)
    if devices is not None:
        variables["OPZERO_DEVICES"] = str(devices)
        if Path(command[0]).name == "torchrun":
            # Or it would give each rank one thread.
            cores = len(os.sched_getaffinity(0))
            variables.setdefault("OMP_NUM_THREADS", str(max(cores // devices, 1)))

    # A test may hide every device, to see what its program does without one.
    unhidden = {name: variables[name] for name in variables if name != "ASCEND_RT_VISIBLE_DEVICES"}
    # The simulator needs a compiler. On a GPU the trial would cost each run a context.
    findings = examine(prefix, unhidden, plans_a_call=flavor == "cuda_sim")
    if findings.obstacle:
        raise RefusedError(f"the {flavor} flavor cannot run: {findings.obstacle}")
    if devices is not None and findings.devices < devices:
        raise RefusedError(
            f"{devices} devices were asked for, but the {flavor} flavor has {findings.devices}"
        )
    if trace is not None:
        variables["OPZERO_TRACE"] = _writable_trace(trace)
    _warn_of_pytorch(command)

    # Python ignores these two, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        if not command[0]:
            raise OSError(errno.ENOENT, os.strerror(errno.ENOENT))
        os.execvpe(command[0], list(command), variables)
    except OSError as error:
        print(f"opzero: cannot start {command[0]!r}: {error.strerror}", file=sys.stderr)
        return _NOT_FOUND if error.errno == errno.ENOENT else _CANNOT_EXECUTE
