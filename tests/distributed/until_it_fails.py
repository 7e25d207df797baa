"""A rank that all-reduces for ever, and leaves a file once it has begun."""

import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist
import torch_npu  # noqa: F401
from ranks import SIZE

torch.npu.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("hccl")
while True:
    x = torch.ones(1 << 16, device="npu")
    dist.all_reduce(x)
    torch.npu.synchronize()
    if not x.cpu().eq(SIZE).all():
        sys.exit("a wrong sum came with no error")
    Path(sys.argv[1]).touch()
