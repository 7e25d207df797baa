"""The build back end that pip calls (PEP 517). It has Bazel build the parts, and packs them."""

import io
import os
import subprocess
import tarfile
import tempfile
from collections.abc import Mapping
from pathlib import Path

import wheels

Settings = Mapping[str, str] | None


def _bazel(output_base: str, *arguments: str) -> str:
    command = ["./bazelw", "--batch", f"--output_base={output_base}", *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def build_wheel(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    """`pip install -C flavors=host,legacy` builds only those; the default is all that it can."""
    flavors = (config_settings or {}).get("flavors") or os.getenv("OPZERO_FLAVORS")
    targets = ["//python:common", "//python:flavors"]
    if flavors:
        targets[1:] = [f"//python:flavor_{flavor.strip()}" for flavor in flavors.split(",")]
    # pip's checkout is temporary, so Bazel's outputs and server must not outlive the build.
    with tempfile.TemporaryDirectory(prefix="opzero-build-") as scratch:
        options = ["--symlink_prefix=/"]
        if cache := os.getenv("OPZERO_DISK_CACHE"):
            options.append(f"--disk_cache={cache}")
        _bazel(scratch, "build", *options, *targets)
        files = _bazel(scratch, "cquery", *options, "--output=files", "+".join(targets))
        built = [Path(scratch, "execroot/opzero", name) for name in files.split()]
        wheels.write_wheel(Path(wheel_directory, wheels.wheel_name()), built)
    return wheels.wheel_name()


def build_sdist(sdist_directory: str, config_settings: Settings = None) -> str:
    stem = f"opzero-{wheels.version()}"
    tracked = subprocess.run(["git", "ls-files", "-z"], check=True, capture_output=True, text=True)
    with tarfile.open(Path(sdist_directory, f"{stem}.tar.gz"), "w:gz") as archive:
        for name in tracked.stdout.split("\0")[:-1]:
            archive.add(name, f"{stem}/{name}")
        metadata = wheels.metadata().encode()
        entry = tarfile.TarInfo(f"{stem}/PKG-INFO")
        entry.size = len(metadata)
        archive.addfile(entry, io.BytesIO(metadata))
    return f"{stem}.tar.gz"


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: Settings = None
) -> str:
    """Lets pip refuse the wrong Python or NumPy before the long build."""
    folder = Path(metadata_directory, f"opzero-{wheels.version()}.dist-info")
    folder.mkdir()
    (folder / "METADATA").write_text(wheels.metadata())
    return folder.name
