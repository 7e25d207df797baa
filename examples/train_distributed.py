"""Data-parallel training as one writes it for Ascend. Start it with
`opzero run --devices 4 -- torchrun --nproc-per-node 4 train_distributed.py`."""

import os

import torch
import torch.distributed as dist
import torch_npu  # noqa: F401
from torch import nn

torch.npu.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("hccl")

# Each rank has its own points. All start from rank 0's weights, and average their gradients.
torch.manual_seed(dist.get_rank())
points = torch.randn(256, 2, device="npu")
outside = (points.norm(dim=1) > 1).long()

layers = nn.Sequential(nn.Linear(2, 64), nn.GELU(), nn.Linear(64, 2)).npu()
model = nn.parallel.DistributedDataParallel(layers)
optimizer = torch.optim.AdamW(model.parameters(), lr=0.03)
for _ in range(100):
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(points), outside).backward()
    optimizer.step()

right = (model(points).argmax(1) == outside).float().mean()
dist.all_reduce(right, dist.ReduceOp.AVG)
if dist.get_rank() == 0:
    print(f"{right.item():.0%} right on {dist.get_world_size()} devices")
assert right.item() > 0.95
dist.destroy_process_group()
