"""The environment in which programs use a flavor, and whether it can run there."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from opzero._prefix import Prefix, flavor_path

# Where the wheels of the extra `cuda` put their libraries.
_NVIDIA_FOLDERS = ("nvidia/cu13/lib", "nvidia/cudnn/lib", "nvidia/nccl/lib")


class RefusedError(Exception):
    pass


class Findings(NamedTuple):
    versions: dict[str, str]
    devices: int = 0
    chip: str = ""
    obstacle: str = ""


def prefix_of(flavor: str) -> Prefix:
    try:
        return Prefix.of(flavor)
    except ImportError as error:
        raise RefusedError(error) from None


def environment_of(prefix: Prefix) -> dict[str, str]:
    if set(str(prefix.folder)) & set(":;"):
        raise RefusedError(
            f"a search path cannot hold {prefix.folder}, which has a colon or a semicolon"
        )
    variables = prefix.environment(os.environ) | {"OPZERO_FLAVOR": prefix.flavor}
    if folders := flavor_path():
        # The program may change its directory before it imports opzero.
        variables["OPZERO_FLAVOR_PATH"] = ":".join(map(str, folders))
    if prefix.flavor == "cuda":
        wheels = [Path(root, name).absolute() for root in sys.path for name in _NVIDIA_FOLDERS]
        variables["LD_LIBRARY_PATH"] += "".join(f":{path}" for path in wheels if path.is_dir())
    return variables


def examine(prefix: Prefix, variables: Mapping[str, str], *, plans_a_call: bool) -> Findings:
    """Loads the flavor in a process of its own, since the loader reads its path only at a start."""
    probe = [sys.executable, "-I", "-S", str(Path(__file__).with_name("probe.py"))]
    result = subprocess.run(
        [*probe, str(prefix.library), *["--plan"] * plans_a_call],
        env={name: value for name, value in variables.items() if name != "OPZERO_TRACE"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    if (status := result.returncode) != 0 or not result.stdout:
        end = signal.strsignal(-status) if status < 0 else f"status {status}"
        return Findings({}, obstacle=f"loading it ended with {end}. {result.stderr}".strip())
    findings = Findings(**json.loads(result.stdout.splitlines()[-1]))
    if prefix.flavor == "cuda" and "cannot open shared object file" in findings.obstacle:
        advice = "`pip install 'opzero[cuda]'` installs NVRTC, cuBLASLt and cuDNN"
        return findings._replace(obstacle=f"{findings.obstacle}; {advice}")
    return findings
