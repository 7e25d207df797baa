"""Compares the ResNet-18 example's logits and time with PyTorch eager's on the CPU."""

import argparse
import ctypes
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import torch
from torch.nn import functional

TOLERANCE = 1e-3
LAYOUTS = {"contiguous": torch.contiguous_format, "channels_last": torch.channels_last}


@dataclass(frozen=True)
class Report:
    """What the program's --report writes."""

    flavor: str
    checkpoint: str
    input: list[float]
    logits: list[float]
    seconds: list[float]


def read_weights(path: Path) -> dict[str, torch.Tensor]:
    """The float32 tensors of a safetensors file."""
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    weights = {}
    for name, entry in json.loads(data[8:start]).items():
        if entry.get("dtype") == "F32":
            begin, end = entry["data_offsets"]
            values = bytearray(data[start + begin : start + end])
            weights[name] = torch.frombuffer(values, dtype=torch.float32).view(entry["shape"])
    return weights


class Peer:
    """The same network, with its input and filters in one of PyTorch's layouts."""

    def __init__(self, report: Report, layout: torch.memory_format) -> None:
        self.weights = {
            name: tensor.clone(memory_format=layout) if tensor.dim() == 4 else tensor.clone()
            for name, tensor in read_weights(Path(report.checkpoint)).items()
        }
        side = math.isqrt(len(report.input) // 3)
        image = torch.tensor(report.input).view(1, side, side, 3)
        self.image = image.permute(0, 3, 1, 2).contiguous(memory_format=layout)

    def layer(self, convolution: str, norm: str, x: torch.Tensor, stride: int) -> torch.Tensor:
        filters = self.weights[f"{convolution}.weight"]
        y = functional.conv2d(x, filters, stride=stride, padding=filters.shape[2] // 2)
        parts = ("running_mean", "running_var", "weight", "bias")
        return functional.batch_norm(y, *(self.weights[f"{norm}.{part}"] for part in parts))

    def block(self, name: str, x: torch.Tensor, stride: int) -> torch.Tensor:
        y = self.layer(f"{name}.conv1", f"{name}.bn1", x, stride).relu_()
        y = self.layer(f"{name}.conv2", f"{name}.bn2", y, 1)
        if stride != 1:
            x = self.layer(f"{name}.downsample.0", f"{name}.downsample.1", x, stride)
        return y.add_(x).relu_()

    def logits(self) -> torch.Tensor:
        with torch.inference_mode():
            x = functional.max_pool2d(self.layer("conv1", "bn1", self.image, 2).relu_(), 3, 2, 1)
            for stage in range(1, 5):
                x = self.block(f"layer{stage}.0", x, 1 if stage == 1 else 2)
                x = self.block(f"layer{stage}.1", x, 1)
            x = functional.adaptive_avg_pool2d(x, 1).flatten(1)
            return functional.linear(x, self.weights["fc.weight"], self.weights["fc.bias"])[0]

    def median_seconds(self, runs: int) -> float:
        self.logits()
        seconds = []
        for _ in range(runs):
            start = time.perf_counter()
            self.logits()
            seconds.append(time.perf_counter() - start)
        return statistics.median(seconds)


def run_program(arguments: argparse.Namespace, *options: str, quiet: bool = True) -> Report:
    if arguments.model:
        options += ("--model", arguments.model)
    with tempfile.NamedTemporaryFile("r") as report:
        status = subprocess.call(
            [arguments.program, arguments.photo, "--report", report.name, *options],
            env=os.environ | {"OMP_NUM_THREADS": str(arguments.threads)},
            stdout=subprocess.DEVNULL if quiet else None,
        )
        text = report.read()
    if status != 0 or not text:
        sys.exit("the program gave no logits")
    return Report(**json.loads(text))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo")
    parser.add_argument("--model", help="a folder with model.safetensors; default: the hub's")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--runs", type=int, default=20, help="per side and round")
    parser.add_argument("--program", required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if min(arguments.threads, arguments.rounds, arguments.runs) < 1:
        parser.error("--threads, --rounds and --runs must be positive")
    return arguments


def keep_freed_memory() -> None:
    """Spares PyTorch the page faults of fresh memory in every run."""
    trim_threshold, mmap_max = -1, -4
    libc = ctypes.CDLL(None)
    libc.mallopt(trim_threshold, -1)
    libc.mallopt(mmap_max, 0)


def main() -> int:
    keep_freed_memory()
    arguments = parse_arguments()
    torch.set_num_threads(arguments.threads)
    report = run_program(arguments, quiet=False)
    peers = {name: Peer(report, layout) for name, layout in LAYOUTS.items()}
    logits = torch.tensor(report.logits)
    error = float(torch.stack([peer.logits() - logits for peer in peers.values()]).abs().max())
    print(f"\nLargest difference from PyTorch's logits: {error:.1e} (allowed: {TOLERANCE:.0e})")

    ours = []
    theirs: dict[str, list[float]] = {name: [] for name in peers}
    for _ in range(arguments.rounds):
        seconds = run_program(arguments, "--repeat", str(arguments.runs)).seconds
        ours.append(statistics.median(seconds))
        for name, peer in peers.items():
            theirs[name].append(peer.median_seconds(arguments.runs))
    print(f"Threads: {arguments.threads}; PyTorch {torch.__version__} eager\n")
    print(f"{'opzero, ' + report.flavor:24}{1e3 * statistics.median(ours):7.1f} ms")
    for name, rounds in theirs.items():
        ratios = [peer / mine for peer, mine in zip(rounds, ours, strict=True)]
        print(
            f"{'PyTorch, ' + name:24}{1e3 * statistics.median(rounds):7.1f} ms, speed ratio",
            f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})",
        )
    return 0 if error <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
