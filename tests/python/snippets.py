"""Usage: snippets.py PAGE. Runs a page's Python, in a process and a folder of its own."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path


def run_python(program: str, **environment: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        command = ["env", *map("=".join, environment.items()), sys.executable, "-c", program]
        return subprocess.run(
            command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True
        ).stdout


def run_page(page: Path, *, on_device: bool = False, **environment: str) -> None:
    """A block that needs a CUDA device runs apart. A print's comment is what it must print."""
    blocks = re.findall(r"^```python\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)
    program = "".join(block for block in blocks if ("to_device" in block) == on_device)
    expected = re.findall(r"^print\(.*\)  # (.*)$", program, re.MULTILINE)
    printed = run_python(program, **environment).splitlines()
    if not expected or printed != expected:
        raise AssertionError(f"{page} printed {printed}, but says {expected}")


if __name__ == "__main__":
    run_page(Path(sys.argv[1]))
