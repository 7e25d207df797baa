"""Each rank can make every rank's input, and so works out on the CPU what it should get."""

import time
from functools import reduce

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
import torch_npu
from ranks import LAST, NEXT, PREVIOUS, RANK, RANKS, SIZE
from torch.distributed import ReduceOp

REDUCED = [
    torch.float32,
    torch.float16,
    torch.bfloat16,
    torch.int8,
    torch.int16,
    torch.int32,
    torch.int64,
    torch.float64,
]
# torch_npu itself refuses to reduce-scatter these two.
MOVED = [*REDUCED, torch.uint8, torch.bool]
OPERATIONS = {
    "SUM": torch.add,
    "PRODUCT": torch.mul,
    "MAX": torch.maximum,
    "MIN": torch.minimum,
}
# Elements: more than an engine sends without waiting for the receiver, and no multiple of SIZE.
LARGE = (1 << 20) + 1


def values(rank, count=37, dtype=torch.float32):
    """So small that four ranks' sums and products are exact in every dtype."""
    lowest = -3 if dtype.is_signed else 0
    generator = torch.Generator().manual_seed(rank)
    return torch.randint(lowest, 4, (count,), generator=generator).to(dtype)


def mine(count=37, dtype=torch.float32):
    return values(RANK, count, dtype).npu()


def everyones(count=37, dtype=torch.float32):
    return [values(rank, count, dtype) for rank in RANKS]


def blank(count=37, dtype=torch.float32):
    return torch.full((count,), 99).to(dtype).npu()


def check(actual, expected):
    on_cpu = [x.cpu() for x in actual] if isinstance(actual, list) else actual.cpu()
    torch.testing.assert_close(on_cpu, expected, rtol=0, atol=0)


@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize("dtype", REDUCED, ids=str)
class TestReductions:
    def test_all_reduce(self, dtype, operation):
        x = mine(dtype=dtype)
        dist.all_reduce(x, getattr(ReduceOp, operation))
        check(x, reduce(OPERATIONS[operation], everyones(dtype=dtype)))

    def test_reduce(self, dtype, operation):
        x = mine(dtype=dtype)
        dist.reduce(x, LAST, getattr(ReduceOp, operation))
        if RANK == LAST:
            check(x, reduce(OPERATIONS[operation], everyones(dtype=dtype)))

    def test_reduce_scatter_tensor(self, dtype, operation):
        x, y = mine(5 * SIZE, dtype), blank(5, dtype)
        dist.reduce_scatter_tensor(y, x, getattr(ReduceOp, operation))
        check(y, reduce(OPERATIONS[operation], everyones(5 * SIZE, dtype)).split(5)[RANK])
        check(x, values(RANK, 5 * SIZE, dtype))


@pytest.mark.parametrize("dtype", MOVED, ids=str)
class TestMoves:
    def test_broadcast(self, dtype):
        for root in RANKS:
            x = mine(dtype=dtype)
            dist.broadcast(x, root)
            check(x, values(root, dtype=dtype))

    def test_all_gather_into_tensor(self, dtype):
        y = blank(37 * SIZE, dtype)
        dist.all_gather_into_tensor(y, mine(dtype=dtype))
        check(y, torch.cat(everyones(dtype=dtype)))

    def test_all_to_all_single(self, dtype):
        y = blank(5 * SIZE, dtype)
        dist.all_to_all_single(y, mine(5 * SIZE, dtype))
        check(y, torch.cat([x.split(5)[RANK] for x in everyones(5 * SIZE, dtype)]))

    def test_send_and_recv_down_a_chain(self, dtype):
        if RANK > 0:
            y = blank(dtype=dtype)
            dist.recv(y, PREVIOUS)
            check(y, values(PREVIOUS, dtype=dtype))
        if RANK < LAST:
            dist.send(mine(dtype=dtype), NEXT)


@pytest.mark.parametrize("count", [1, 1025, LARGE])
@pytest.mark.parametrize("dtype", REDUCED[:3], ids=str)
def test_sums_that_round_have_the_same_bits_on_every_rank(dtype, count):
    terms = torch.rand(SIZE, count, generator=torch.Generator().manual_seed(0)).to(dtype)
    x, sums = terms[RANK].to("npu", copy=True), blank(SIZE * count, dtype)
    dist.all_reduce(x)
    dist.all_gather_into_tensor(sums, x)
    check(sums, x.cpu().repeat(SIZE))
    rounding = SIZE * torch.finfo(dtype).eps / 2
    torch.testing.assert_close(x.cpu().double(), terms.double().sum(0), rtol=rounding, atol=0)


def test_int64_is_summed_in_all_its_bits():
    x = torch.tensor([(1 << 60) + RANK]).npu()
    dist.all_reduce(x)
    assert x.item() == (SIZE << 60) + sum(RANKS)


def test_averages():
    x, y = mine(5 * SIZE), blank(5)
    dist.reduce_scatter_tensor(y, x, ReduceOp.AVG)
    dist.all_reduce(x, ReduceOp.AVG)
    mean = sum(everyones(5 * SIZE)) / SIZE
    check([x, y], [mean, mean.split(5)[RANK]])


def test_an_empty_all_reduce_keeps_the_ranks_in_step():
    x = mine()
    dist.all_reduce(mine(0))
    dist.all_reduce(x)
    check(x, sum(everyones()))


@pytest.mark.parametrize("step", [0, 3], ids=["even", "uneven"])
class TestLists:
    def test_all_gather(self, step):
        counts = [5 + step * rank for rank in RANKS]
        ys = [blank(count) for count in counts]
        dist.all_gather(ys, mine(counts[RANK]))
        check(ys, [values(rank, counts[rank]) for rank in RANKS])

    def test_reduce_scatter(self, step):
        counts = [5 + step * rank for rank in RANKS]
        y = blank(counts[RANK])
        dist.reduce_scatter(y, [x.npu() for x in values(RANK, sum(counts)).split(counts)])
        check(y, sum(everyones(sum(counts))).split(counts)[RANK])

    def test_all_to_all(self, step):
        def message(source, target):
            return values(source * SIZE + target, 5 + step * (2 * source + target))

        expected = [message(rank, RANK) for rank in RANKS]
        ys = [blank(len(x)) for x in expected]
        dist.all_to_all(ys, [message(RANK, rank).npu() for rank in RANKS])
        check(ys, expected)


def test_all_to_all_single_with_splits_of_which_some_are_empty():
    sent = [[(2 * source + target) % 3 * 7 for target in RANKS] for source in RANKS]
    parts = [values(rank, sum(sent[rank])).split(sent[rank])[RANK] for rank in RANKS]
    received = [len(part) for part in parts]
    y = blank(sum(received))
    dist.all_to_all_single(y, mine(sum(sent[RANK])), received, sent[RANK])
    check(y, torch.cat(parts))


def test_torch_npus_uneven_collectives():
    counts = [2 + 3 * rank for rank in RANKS]
    part, whole = blank(counts[RANK]), blank(sum(counts))
    torch_npu.distributed.reduce_scatter_tensor_uneven(part, mine(sum(counts)), counts)
    torch_npu.distributed.all_gather_into_tensor_uneven(whole, part, counts)
    total = sum(everyones(sum(counts)))
    check([part, whole], [total.split(counts)[RANK], total])


def test_gather():
    ys = [blank() for _ in RANKS] if RANK == LAST else None
    dist.gather(mine(), ys, LAST)
    if RANK == LAST:
        check(ys, everyones())


def test_scatter():
    y = blank()
    dist.scatter(y, [x.npu() for x in everyones()] if RANK == LAST else None, LAST)
    check(y, values(RANK))


def test_in_place_on_a_ranks_own_part():
    whole = mine(5 * SIZE)
    part = whole.split(5)[RANK]
    dist.reduce_scatter_tensor(part, whole)
    dist.all_gather_into_tensor(whole, part)
    check(whole, sum(everyones(5 * SIZE)))


def test_coalesced():
    xs = [mine(5 * SIZE), mine(9 * SIZE)]
    parts, wholes = [blank(5), blank(9)], [blank(5 * SIZE), blank(9 * SIZE)]
    with dist._coalescing_manager():
        for part, x in zip(parts, xs, strict=True):
            dist.reduce_scatter_tensor(part, x)
    with dist._coalescing_manager():
        for whole, part in zip(wholes, parts, strict=True):
            dist.all_gather_into_tensor(whole, part)
    with dist._coalescing_manager():
        for x in xs:
            dist.all_reduce(x)
    check(xs + wholes, [sum(everyones(len(x))) for x in xs] * 2)


def test_functional_collectives():
    part = functional.reduce_scatter_tensor(mine(5 * SIZE), "sum", 0, dist.group.WORLD)
    whole = functional.all_gather_tensor(part, 0, dist.group.WORLD)
    check(functional.all_reduce(whole, "sum", dist.group.WORLD), SIZE * sum(everyones(5 * SIZE)))


def test_objects():
    objects = [{"rank": rank, "text": "x" * 100 * rank} for rank in RANKS]
    gathered = [None] * SIZE
    dist.all_gather_object(gathered, objects[RANK])
    assert gathered == objects

    gathered = [None] * SIZE if RANK == LAST else None
    dist.gather_object(objects[RANK], gathered, LAST)
    assert gathered == (objects if RANK == LAST else None)

    box = [objects[RANK]]
    dist.broadcast_object_list(box, LAST)
    assert box == [objects[LAST]]

    dist.scatter_object_list(box, objects[::-1] if RANK == 0 else None, 0)
    assert box == [objects[LAST - RANK]]

    if RANK == 0:
        dist.send_object_list([objects[1]], LAST)
    if RANK == LAST:
        dist.recv_object_list(box, 0)
        assert box == [objects[1]]


def test_no_rank_leaves_a_barrier_before_all_have_come():
    store = dist.distributed_c10d._get_default_store()
    if RANK == LAST:
        time.sleep(0.3)
    store.add("at the barrier", 1)
    dist.barrier()
    assert store.add("at the barrier", 0) == SIZE


@pytest.mark.parametrize("count", [1, LARGE])
def test_two_ranks_that_both_send_first_do_not_hang(count):
    partner, y = RANK ^ 1, blank(count)
    dist.send(mine(count), partner)
    dist.recv(y, partner)
    check(y, values(partner, count))


def test_isend_and_irecv_keep_their_order():
    counts = [LARGE, 3, 1025]
    if RANK % 2:
        tensors = [blank(count) for count in counts]
        works = [dist.irecv(y, RANK - 1) for y in tensors]
    else:
        tensors = [mine(count) for count in counts]
        works = [dist.isend(x, RANK + 1) for x in tensors]
    for work in works:
        work.wait()
    check(tensors, [values(RANK - RANK % 2, count) for count in counts])


@pytest.mark.parametrize("count", [1, LARGE])
def test_batch_isend_irecv_round_a_ring_with_the_receive_first(count):
    y = blank(count)
    batch = [dist.P2POp(dist.irecv, y, PREVIOUS), dist.P2POp(dist.isend, mine(count), NEXT)]
    for work in dist.batch_isend_irecv(batch):
        work.wait()
    check(y, values(PREVIOUS, count))


def test_many_calls_in_flight_stay_in_order_with_the_kernels_between_them():
    xs = [mine() + step for step in range(20)]
    works = [dist.all_reduce(x, async_op=True) for x in xs]
    total = torch.zeros(37).npu()
    for x, work in zip(xs, works, strict=True):
        work.wait()
        total = total + x
    check(total, 20 * sum(everyones()) + SIZE * sum(range(20)))


def test_groups_work_side_by_side_and_outlive_each_other():
    evens, odds, everyone = (dist.new_group(ranks) for ranks in (RANKS[::2], RANKS[1::2], RANKS))
    half = odds if RANK % 2 else evens
    xs = [mine(), mine(), mine()]
    groups = [half, everyone, None]
    works = [dist.all_reduce(x, group=g, async_op=True) for x, g in zip(xs, groups, strict=True)]
    for work in reversed(works):
        work.wait()
    total = sum(everyones())
    check(xs, [sum(everyones()[RANK % 2 :: 2]), total, total])
    dist.destroy_process_group(half)
    dist.destroy_process_group(everyone)
    dist.all_reduce(xs[2])
    check(xs[2], SIZE * total)


def test_a_captured_all_reduce_reads_new_values_at_each_replay():
    x = mine()
    dist.all_reduce(x + 1)
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        y = x + 1
        dist.all_reduce(y)
        z = y + 1
    for step in range(3):
        x.copy_(values(RANK) * step)
        graph.replay()
        check(z, sum(everyones()) * step + SIZE + 1)
