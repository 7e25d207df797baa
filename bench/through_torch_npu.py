"""Times models through torch_npu beside PyTorch's own CPU kernels. See docs/performance.md."""

import argparse
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import models
import torch
from markers import docs_folder, ratio_row, rewrite
from models import Job

Turn = Callable[[], torch.Tensor]

PROMPT_TOKENS = 128
NEW_TOKENS = 32


@dataclass(frozen=True)
class Workload:
    title: str
    make: Callable[..., Job]
    start: Callable[[Job], Turn]
    target: float = 1


def training(job: Job, optimize: Callable[[Job], torch.optim.Optimizer], *, clips: bool) -> Turn:
    return partial(models.train_step, job, optimize(job), clips=clips)


def prompt(job: Job) -> Turn:
    tokens = torch.arange(PROMPT_TOKENS, device=job.model.device)[None] * 37

    def turn() -> torch.Tensor:
        with torch.no_grad():
            return job.model(tokens, logits_to_keep=1).logits

    return turn


WORKLOADS = {
    "distilbert": Workload(
        "DistilBERT, a step of AdamW with clipping on 8 by 128 tokens",
        models.distilbert,
        partial(training, optimize=models.adamw, clips=True),
    ),
    "resnet": Workload(
        "ResNet-18, a step of SGD on 8 images",
        models.resnet,
        partial(training, optimize=models.sgd, clips=False),
    ),
    "prompt": Workload(f"SmolLM2-135M, a prompt of {PROMPT_TOKENS} tokens", models.llama, prompt),
    "generate": Workload(
        f"SmolLM2-135M, generating {NEW_TOKENS} tokens",
        models.llama,
        lambda job: partial(models.generate, job, NEW_TOKENS),
        target=0.8,
    ),
}


def seconds(turn: Turn) -> float:
    # The other side's threads stop spinning first.
    time.sleep(0.3)
    start = time.perf_counter()
    turn().cpu()
    torch.npu.synchronize()
    return time.perf_counter() - start


def measure(workload: Workload, rounds: int) -> str:
    job = workload.make(real=True)
    ours, theirs = workload.start(job.on("npu")), workload.start(job)
    for _ in range(2):
        torch.testing.assert_close(ours().cpu(), theirs(), rtol=1e-3, atol=1e-3)
    times = [(seconds(ours), seconds(theirs)) for _ in range(rounds)]
    return ratio_row(workload.title, times, 1e-3, workload.target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=list(WORKLOADS), help="default: all")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--write", action="store_true", help="put the table in docs/performance.md")
    options = parser.parse_args()
    if options.rounds < 1 or (options.write and options.names):
        parser.error("--rounds must be positive, and --write takes the whole table")
    lines = [
        f"{torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads; "
        f"PyTorch {torch.__version__}. Medians of {options.rounds} rounds.",
        "",
        "| Workload | opzero, ms | CPU eager, ms | Ratio | Range | Target |",
        "|---|--:|--:|--:|--:|--:|",
    ]
    for name in options.names or WORKLOADS:
        lines.append(measure(WORKLOADS[name], options.rounds))
        print(lines[-1], file=sys.stderr, flush=True)
    print("\n".join(lines))
    if options.write:
        rewrite(docs_folder() / "performance.md", "torch_npu", "\n".join(lines))


if __name__ == "__main__":
    main()
