"""Usage: launch.py RANKS ARGUMENT...; runs torchrun here, with a device for each rank."""

import os
import shutil
import subprocess
import sys

TORCHRUN = [sys.executable, "-m", "torch.distributed.run"]


def only_loopback():
    """torchrun's store listens on every interface. This prefix hides them, where Linux allows."""
    unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    prefix = [*unshare, "sh", "-c", 'PATH=$PATH:/usr/sbin ip link set lo up && exec "$@"', "sh"]
    allowed = shutil.which("unshare") and subprocess.call([*prefix, "true"]) == 0
    return prefix if allowed else []


if __name__ == "__main__":
    ranks, *program = sys.argv[1:]
    options = ["--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={ranks}"]
    command = only_loopback() + TORCHRUN + options + program
    # torchrun has no use for torch_npu itself, and the ranks import it by name.
    settings = {"OPZERO_DEVICES": ranks, "TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}
    os.execvpe(command[0], command, os.environ | settings)
