"""Every rank runs every case, in order. Run pytest with -x: torchrun then ends the others."""

import os
import time

import pytest
import torch
import torch.distributed as dist
import torch_npu  # noqa: F401


@pytest.fixture(scope="session", autouse=True)
def process_group():
    torch.npu.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("hccl")
    yield
    dist.barrier()
    dist.destroy_process_group()
    time.sleep(0.5)  # PyTorch aborts if its autograd thread still frees a tensor when Python ends.
