"""Times the hccl back end beside PyTorch's Gloo, in the same processes. See docs/performance.md."""

import argparse
import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
import torch.distributed as dist
import torch_npu  # noqa: F401
from markers import docs_folder, ratio_row, rewrite
from torch import nn

Call = Callable[[], torch.Tensor]


@dataclass(frozen=True)
class Workload:
    title: str
    start: Callable[[str, dist.ProcessGroup], Call]
    calls: int
    target: float


def all_reduce(size: int, device: str, group: dist.ProcessGroup) -> Call:
    torch.manual_seed(dist.get_rank())
    # Each call multiplies it by the ranks. It ends at infinity, which is no slower to add.
    x = torch.rand(size // 4).to(device)

    def call() -> torch.Tensor:
        dist.all_reduce(x, group=group)
        return x

    return call


def training(device: str, group: dist.ProcessGroup) -> Call:
    torch.manual_seed(dist.get_rank())
    layers = [layer for _ in range(8) for layer in (nn.Linear(1024, 1024), nn.LayerNorm(1024))]
    model = nn.Sequential(*layers).to(device)
    parallel = nn.parallel.DistributedDataParallel(model, process_group=group)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    x, y = torch.randn(2, 128, 1024).to(device)

    def call() -> torch.Tensor:
        optimizer.zero_grad()
        nn.functional.mse_loss(parallel(x), y).backward()
        optimizer.step()
        return model[0].weight.grad

    return call


WORKLOADS = [
    Workload("All-reduce of 4 KiB", partial(all_reduce, 4 << 10), 500, 1.5),
    Workload("All-reduce of 64 MiB", partial(all_reduce, 64 << 20), 4, 1.5),
    Workload("DistributedDataParallel, 8 layers of 1,024 on 128 rows a rank", training, 4, 1),
]


def seconds(call: Call, calls: int, gloo: dist.ProcessGroup, *, on_npu: bool) -> float:
    """The slowest rank's time for a call. Gloo's are finished when they return, so ours wait."""
    # The other side's threads stop spinning first.
    time.sleep(0.3)
    dist.barrier(gloo)
    start = time.perf_counter()
    for _ in range(calls):
        call()
        if on_npu:
            torch.npu.synchronize()
    took = torch.tensor((time.perf_counter() - start) / calls)
    dist.all_reduce(took, dist.ReduceOp.MAX, gloo)
    return float(took)


def measure(workload: Workload, rounds: int, gloo: dist.ProcessGroup) -> str:
    ours, theirs = workload.start("npu", dist.group.WORLD), workload.start("cpu", gloo)
    for _ in range(2):
        torch.testing.assert_close(ours().cpu(), theirs(), rtol=1e-3, atol=1e-7)
    turn = partial(seconds, calls=workload.calls, gloo=gloo)
    times = [(turn(ours, on_npu=True), turn(theirs, on_npu=False)) for _ in range(rounds)]
    return ratio_row(workload.title, times, 1e-6, workload.target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--write", action="store_true", help="put the table in docs/performance.md")
    options = parser.parse_args()
    if options.rounds < 1 or options.ranks < 2:
        parser.error("it takes a round and two ranks at least")
    if not dist.is_torchelastic_launched():
        # torchrun would give each rank one thread, however many cores there are.
        share = max(1, len(os.sched_getaffinity(0)) // options.ranks)
        os.environ.setdefault("OMP_NUM_THREADS", str(share))
        # It is in tests/distributed.
        launcher = [sys.executable, "-m", "launch", str(options.ranks)]
        os.execv(sys.executable, launcher + sys.argv)

    torch.npu.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("hccl")
    gloo = dist.new_group(backend="gloo")
    lines = [
        f"{dist.get_world_size()} ranks, {torch.get_num_threads()} threads a rank; "
        f"PyTorch {torch.__version__}. Medians of {options.rounds} rounds.",
        "",
        "| Workload | hccl, µs | Gloo, µs | Ratio | Range | Target |",
        "|---|--:|--:|--:|--:|--:|",
        *(measure(workload, options.rounds, gloo) for workload in WORKLOADS),
    ]
    if dist.get_rank() == 0:
        print("\n".join(lines))
        if options.write:
            rewrite(docs_folder() / "performance.md", "collectives", "\n".join(lines))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
