"""The memory that a model takes at its peak, beyond its weights and inputs."""

import ctypes
import gc
import re
from collections.abc import Callable
from pathlib import Path

from model_sides import Turn

LARGE_BYTES = 16 << 10


class HeapInfo(ctypes.Structure):
    """glibc's mallinfo2, whose fifth count is of the bytes in blocks that are mapped apart."""

    _fields_ = (("counts", ctypes.c_size_t * 10),)


def map_large_blocks_apart() -> None:
    """Each then goes back to the system when it is freed."""
    mmap_threshold, mmap_max = -3, -4
    libc = ctypes.CDLL(None)
    libc.mallopt(mmap_threshold, LARGE_BYTES)
    libc.mallopt(mmap_max, 1 << 20)


def large_bytes() -> int:
    gc.collect()
    info = ctypes.CDLL(None).mallinfo2
    info.restype = HeapInfo
    return int(info().counts[4])


def resident_bytes(field: str) -> int:
    (kibibytes,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) << 10


def peak_bytes(prepare: Callable[[], Turn]) -> int:
    """The large blocks that it keeps between calls, and the most that a warm call adds to them."""
    before = large_bytes()
    turn = prepare()
    turn()
    turn()
    kept = large_bytes() - before
    Path("/proc/self/clear_refs").write_text("5")  # Starts the peak again.
    resident = resident_bytes("VmRSS")
    turn()
    return kept + resident_bytes("VmHWM") - resident
