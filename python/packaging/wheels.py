"""Usage: wheels.py WHEEL FOLDER_OR_FILE...

Packs what Bazel built as a wheel. It runs in the checkout's root, with the standard library alone.
"""

import base64
import hashlib
import re
import sys
import tomllib
import zipfile
from collections.abc import Iterable
from pathlib import Path

TAG = "cp311-abi3-linux_x86_64"
SOURCES = Path("python/opzero")


def version() -> str:
    (found,) = re.findall(r'^VERSION = "(.*)"', Path("tools/version.bzl").read_text(), re.MULTILINE)
    return str(found)


def wheel_name() -> str:
    return f"opzero-{version()}-{TAG}.whl"


def metadata() -> str:
    project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
    fields = [
        ("Metadata-Version", "2.4"),
        ("Name", project["name"]),
        ("Version", version()),
        ("Summary", project["description"]),
        ("License-Expression", project["license"]),
        ("License-File", "LICENSE"),
        ("Requires-Python", project["requires-python"]),
        *(("Requires-Dist", dependency) for dependency in project["dependencies"]),
    ]
    return "".join(f"{name}: {value}\n" for name, value in fields)


def members(built: Iterable[Path]) -> dict[str, bytes]:
    """The package's sources; generated files beside them; and folders of binaries in _native/."""
    paths = {
        str(path.relative_to(SOURCES)): path
        for pattern in ("*.py", "*.pyi", "py.typed")
        for path in SOURCES.rglob(pattern)
    }
    for item in built:
        if item.is_dir():
            paths |= {f"_native/{path.relative_to(item)}": path for path in item.rglob("*.so*")}
        else:
            paths[item.name] = item
    return {f"opzero/{name}": path.read_bytes() for name, path in sorted(paths.items())}


def write_wheel(wheel: Path, built: Iterable[Path]) -> None:
    info = f"opzero-{version()}.dist-info"
    contents = members(built) | {
        f"{info}/licenses/LICENSE": Path("LICENSE").read_bytes(),
        f"{info}/METADATA": metadata().encode(),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {TAG}\n".encode(),
    }
    record = ""
    for name, data in contents.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
        record += f"{name},sha256={digest},{len(data)}\n"
    contents[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, data in contents.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if ".so" in name else 0o100644) << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED, compresslevel=1)


if __name__ == "__main__":
    write_wheel(Path(sys.argv[1]), map(Path, sys.argv[2:]))
