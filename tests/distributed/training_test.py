"""Each way to spread a Llama over the ranks gives the gradients of one process on the CPU."""

from functools import cache

import llama
import pytest
import torch
from ranks import LAST, RANK, SIZE
from torch.distributed import pipelining
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel

# DistributedDataParallel arranges its buckets anew after the first.
STEPS = 2


def whole(tensor):
    return (tensor.full_tensor() if isinstance(tensor, DTensor) else tensor).cpu()


def train(model, backward):
    """Returns each step's gradients by name. `backward` takes the whole batch."""
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5, foreach=False)
    gradients = []
    for step in range(STEPS):
        optimizer.zero_grad()
        backward(*llama.batch(step))
        gradients.append({name: whole(x.grad).clone() for name, x in model.named_parameters()})
        optimizer.step()
    return gradients


@cache
def of_one_process():
    model = llama.make()
    return train(model, lambda tokens, targets: llama.loss(model(tokens), targets).backward())


def check(model, backward):
    names = [name for name, _ in model.named_parameters()]
    expected = [{name: step[name] for name in names} for step in of_one_process()]
    torch.testing.assert_close(train(model, backward), expected, rtol=1e-4, atol=1e-6)


def on_share(model, share, shares):
    def backward(*batch):
        tokens, targets = (x.chunk(shares)[share].npu() for x in batch)
        llama.loss(model(tokens), targets).backward()

    return backward


def shard_parameters(model, mesh):
    for module in [*llama.blocks(model), model]:
        fully_shard(module, mesh=mesh)


def split_products(model, mesh):
    plan = {name: ColwiseParallel() for name in ["q", "k", "v", "gate", "up"]}
    plan |= {name: RowwiseParallel() for name in ["o", "down"]}
    for block in llama.blocks(model):
        parallelize_module(block, mesh, plan)


def test_distributed_data_parallel():
    model = llama.make()
    # Only rank 0's weights may count.
    with torch.no_grad():
        for weight in model.parameters():
            weight += RANK
    parallel = DistributedDataParallel(model.npu(), bucket_cap_mb=0.02)
    check(model, on_share(parallel, RANK, SIZE))


def test_fsdp2():
    model = llama.make().npu()
    shard_parameters(model, init_device_mesh("npu", (SIZE,)))
    assert model[1].q.weight.to_local().shape == (llama.WIDTH // SIZE, llama.WIDTH)
    check(model, on_share(model, RANK, SIZE))


def test_tensor_parallel():
    model = llama.make().npu()
    split_products(model, init_device_mesh("npu", (SIZE,)))
    assert model[1].o.weight.to_local().shape == (llama.WIDTH, llama.WIDTH // SIZE)
    check(model, on_share(model, 0, 1))


def test_fsdp2_over_tensor_parallel_pairs():
    mesh = init_device_mesh("npu", (SIZE // 2, 2), mesh_dim_names=("data", "tensor"))
    model = llama.make().npu()
    split_products(model, mesh["tensor"])
    shard_parameters(model, mesh["data"])
    check(model, on_share(model, RANK // 2, SIZE // 2))


@pytest.mark.parametrize("kind", [pipelining.ScheduleGPipe, pipelining.Schedule1F1B])
def test_pipeline(kind):
    model = llama.make()
    layers = len(model) // SIZE
    part = model[RANK * layers : (RANK + 1) * layers].npu()
    stage = pipelining.PipelineStage(part, RANK, SIZE, next(part.parameters()).device)
    schedule = kind(stage, n_microbatches=4, loss_fn=llama.loss)

    def backward(tokens, targets):
        inputs = [tokens.npu()] if RANK == 0 else []
        schedule.step(*inputs, target=targets.npu() if RANK == LAST else None)

    check(part, backward)
