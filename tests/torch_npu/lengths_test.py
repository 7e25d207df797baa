"""Attention over batches of different lengths, with pages and sinks, beside a plain formula.

It runs under both chips' names, for which torch_npu calls different versions.
"""

import itertools
import os

import pytest
import torch
import torch_npu
from torch.testing import assert_close

HEADS, KV_HEADS, SIZE, SCALE = 4, 2, 16, 0.25
QUERIES, KEYS = [5, 1, 70], [9, 33, 70]
IS_910B = "910" in os.environ.get("OPZERO_SOC", "")
only_910b = pytest.mark.skipif(not IS_910B, reason="torch_npu makes this call only for a 910B")


@pytest.fixture(autouse=True)
def plain_backward():
    torch.manual_seed(0)
    with torch.autograd.set_multithreading_enabled(False):
        yield


def ends(lengths):
    return list(itertools.accumulate(lengths))


def triangle():
    return torch.ones(2048, 2048, dtype=torch.bool).triu(1).npu()


def packed(queries=QUERIES, keys=KEYS):
    shapes = [(sum(queries), HEADS), (sum(keys), KV_HEADS), (sum(keys), KV_HEADS)]
    return [torch.randn(*shape, SIZE) for shape in shapes]


def one_batch(q, k, v, before, sink, kept):
    """The result and the scores of [tokens, heads, size], causal from the end."""
    k, v = (x.repeat_interleave(HEADS // KV_HEADS, 1) for x in (k, v))
    ahead = torch.arange(len(k)) - torch.arange(len(q))[:, None] - (len(k) - len(q))
    scores = torch.einsum("qnd,knd->qnk", q, k) * SCALE
    scores = scores.masked_fill(((ahead > 0) | (ahead < -before))[:, None], -torch.inf)
    if sink is not None:
        scores = torch.cat([scores, sink[:, None].expand(len(q), -1, 1)], -1)
    weights = scores.softmax(-1)[..., : len(k)]
    return torch.einsum("qnk,knd->qnd", weights if kept is None else weights * kept, v), scores


def plain(q, k, v, queries=QUERIES, keys=KEYS, before=10**6, sink=None, kept=None):
    """The result, the logarithms and the largest scores."""
    kept = kept or [None] * len(keys)
    batches = zip(q.split(queries), k.split(keys), v.split(keys), kept, strict=True)
    parts = [one_batch(q, k, v, before, sink, factors) for q, k, v, factors in batches]
    each = [(out, s.logsumexp(-1, True), s.amax(-1, True)) for out, s in parts]
    return [torch.cat(column) for column in zip(*each, strict=True)]


def npu(*tensors):
    return [x.npu() for x in tensors]


def infer(q, k, v, **options):
    options = {"num_heads": HEADS, "num_key_value_heads": KV_HEADS, "scale": SCALE} | options
    results = torch_npu.npu_fused_infer_attention_score(*npu(q, k, v), **options)
    return [x.cpu() for x in results]


def padded(x, lengths):
    return torch.nn.utils.rnn.pad_sequence(x.split(lengths), batch_first=True)


LENGTHS = {"actual_seq_lengths": QUERIES, "actual_seq_lengths_kv": KEYS}
ENDS = {name: ends(lengths) for name, lengths in LENGTHS.items()}


@pytest.mark.parametrize("layout", ["TND", "NTD", "TND_NTD", "NTD_TND"])
def test_packed_prompts(layout):
    tensors = packed()
    given = [x.transpose(0, 1) if layout.startswith("N") else x for x in tensors]
    options = {"atten_mask": triangle(), "sparse_mode": 3, "softmax_lse_flag": True}
    out, lse = infer(*given, input_layout=layout, **ENDS, **options)
    assert_close([out.transpose(0, 1) if layout.endswith("NTD") else out, lse], plain(*tensors)[:2])


@pytest.mark.parametrize("layout", ["BSND", "BSND_BNSD", "BNSD_BSND", "BNSD_NBSD", "BSH_BNSD"])
def test_padded_prompts_in_a_band(layout):
    def arranged(x, name):
        if name == "BSH":
            return x.flatten(2)
        return x.permute(["BSND".index(axis) for axis in name])

    tensors, names = packed(), layout.split("_")
    given = [
        arranged(padded(x, n), names[0])
        for x, n in zip(tensors, (QUERIES, KEYS, KEYS), strict=True)
    ]
    band = {"sparse_mode": 4, "pre_tokens": 6, "next_tokens": 0}
    out, _ = infer(*given, input_layout=layout, **LENGTHS, **band)
    assert_close(out, arranged(padded(plain(*tensors, before=6)[0], QUERIES), names[-1]))


@only_910b
def test_prompt_flash_attention():
    tensors = packed()
    given = [padded(x, n).npu() for x, n in zip(tensors, (QUERIES, KEYS, KEYS), strict=True)]
    heads = {"num_heads": HEADS, "num_key_value_heads": KV_HEADS, "scale_value": SCALE}
    out = torch_npu.npu_prompt_flash_attention(
        *given, input_layout="BSND", atten_mask=triangle(), sparse_mode=3, **heads, **LENGTHS
    )
    assert_close(out.cpu(), padded(plain(*tensors)[0], QUERIES))


def in_pages(tensors, size=16):
    """The caches of the keys and values, and their table."""
    counts = [-(-keys // size) for keys in KEYS]
    pages = torch.randperm(sum(counts) + 2)[2:]
    slots = pages[:, None] * size + torch.arange(size)
    used = [x.flatten()[:keys] for x, keys in zip(slots.split(counts), KEYS, strict=True)]
    caches = torch.full((2, (len(pages) + 2) * size, KV_HEADS * SIZE), torch.nan)
    caches[:, torch.cat(used)] = torch.stack(tensors).flatten(2)
    return *caches.unflatten(1, (-1, size)), padded(pages + 1, counts).int().npu() - 1


def test_prompts_that_continue_in_a_paged_cache():
    q, *rest = packed()
    k, v, table = in_pages(rest)
    lengths = {"actual_seq_lengths": ends(QUERIES), "actual_seq_lengths_kv": KEYS}
    paging = {"block_table": table, "block_size": 16}
    out, _ = infer(q, k, v, input_layout="TND", sparse_mode=3, **lengths, **paging)
    assert_close(out, plain(q, *rest)[0])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_paged_decoding_step(dtype):
    q, *rest = (x.to(dtype).float() for x in packed([1, 1, 1]))
    k, v, table = in_pages(rest)
    given = (x.to(dtype) for x in (q.view(3, 1, -1), k, v))
    paging = {"block_table": table, "block_size": 16, "actual_seq_lengths_kv": KEYS}
    out, _ = infer(*given, input_layout="BSH", **paging)
    wanted = plain(q, *rest, queries=[1, 1, 1])[0]
    error = 4e-6 + 2 * torch.finfo(dtype).eps * rest[1].abs().max()
    assert_close(out.float().view_as(wanted), wanted, rtol=0, atol=error)


def test_a_bad_page_raises_and_later_work_runs():
    q, *rest = packed([1, 1, 1])
    k, v, table = in_pages(rest)
    paging = {"block_table": table + 100, "block_size": 16, "actual_seq_lengths_kv": KEYS}
    given = npu(q.view(3, 1, -1), k, v)
    heads = {"num_heads": HEADS, "num_key_value_heads": KV_HEADS}
    torch_npu.npu_fused_infer_attention_score(*given, input_layout="BSH", **heads, **paging)
    with pytest.raises(RuntimeError, match="page is out of range"):
        torch.npu.synchronize()
    assert_close((given[0] * 2).cpu(), q.view(3, 1, -1) * 2)


def test_sinks_in_inference():
    tensors, sink = packed(), torch.randn(HEADS)
    results = torch_npu.npu_fused_infer_attention_score_v2(
        *npu(*tensors),
        actual_seq_qlen=ends(QUERIES),
        actual_seq_kvlen=ends(KEYS),
        learnable_sink=sink.npu(),
        num_query_heads=HEADS,
        num_key_value_heads=KV_HEADS,
        softmax_scale=SCALE,
        input_layout="TND",
        sparse_mode=3,
        return_softmax_lse=True,
    )
    assert_close([x.cpu() for x in results], plain(*tensors, sink=sink)[:2])


def test_parts_of_the_keys_are_merged():
    q, k, v = packed([1], [40])
    parts = [plain(q, k[at], v[at], [1], [20])[:2] for at in (slice(20), slice(20, 40))]
    parts.append([torch.full((1, HEADS, SIZE), torch.nan), torch.full((1, HEADS, 1), -torch.inf)])
    lses, outs = npu(*(p[1].flatten() for p in parts)), npu(*(p[0][0] for p in parts))
    out, lse = torch_npu.npu_attention_update(lses, outs, 1)
    whole = plain(q, k, v, [1], [40])
    assert_close([out.cpu(), lse.cpu()], [whole[0][0], whole[1].flatten()])


def train(q, k, v, queries=QUERIES, keys=KEYS, **options):
    lengths = {"actual_seq_qlen": ends(queries), "actual_seq_kvlen": ends(keys)}
    causal = {"atten_mask": triangle(), "sparse_mode": 3, "scale": SCALE}
    return torch_npu.npu_fusion_attention(q, k, v, HEADS, "TND", **lengths | causal | options)


def gradients(function, tensors, device):
    inputs = [x.to(device).requires_grad_() for x in tensors]
    out = function(*inputs)
    grad = torch.linspace(-1, 1, out.numel()).view(out.shape).to(device)
    return [x.cpu() for x in (out, *torch.autograd.grad(out, inputs, grad))]


def agree(ours, theirs, tensors):
    assert_close(gradients(ours, tensors, "npu"), gradients(theirs, tensors, "cpu"))


@pytest.mark.parametrize("layout", ["", "TND"])
def test_packed_training_and_its_statistics(layout):
    tensors = packed()
    agree(lambda *x: train(*x, softmax_layout=layout)[0], lambda *x: plain(*x)[0], tensors)
    _, maxima, totals, *_ = train(*npu(*tensors), softmax_layout=layout)
    wanted = torch.stack(plain(*tensors)[1:]).detach()
    if not layout:
        by_heads = [x.transpose(1, 2).flatten(1, 2) for x in wanted.split(QUERIES, 1)]
        wanted = torch.cat(by_heads, 1).view_as(wanted)
    assert_close(torch.stack([maxima + totals.log(), maxima]).cpu(), wanted.expand(-1, -1, -1, 8))


@pytest.mark.skipif(IS_910B, reason="torch_npu passes the sinks to both passes for a 910B")
def test_sinks_that_the_forward_pass_never_got_are_refused():
    with pytest.raises(RuntimeError, match="OPZERO_SOC=Ascend910B3"):
        gradients(lambda *x: train(*x[:3], sink=x[3])[0], [*packed(), torch.randn(HEADS)], "npu")


@only_910b
def test_packed_training_with_sinks():
    def ours(q, k, v, sink):
        return train(q, k, v, sink=sink)[0]

    agree(ours, lambda *x: plain(*x[:3], sink=x[3])[0], [*packed(), torch.randn(HEADS)])


@only_910b
def test_padded_training_with_sinks():
    def ours(*tensors):
        *heads, sink = tensors
        options = {"atten_mask": triangle(), "sparse_mode": 3, "scale": SCALE, "sink": sink}
        heads = [x.view(2, 10, -1) for x in heads]
        return torch_npu.npu_fusion_attention(*heads, HEADS, "BSH", **options)[0].view(20, -1, SIZE)

    def theirs(*x):
        return plain(*x[:3], [10, 10], [10, 10], sink=x[3])[0]

    agree(ours, theirs, [*packed([10, 10], [10, 10]), torch.randn(HEADS)])


def test_both_passes_of_packed_training_drop_the_same_weights():
    lengths = [SIZE, 9]

    def dropping(*tensors):
        torch.npu.manual_seed(3)
        return train(*tensors, lengths, lengths, keep_prob=0.5)[0]

    tensors = packed(lengths, lengths)
    # These values make the result the weights themselves.
    identity = torch.cat([torch.eye(n, SIZE) for n in lengths])[:, None].repeat(1, KV_HEADS, 1)
    weights = dropping(*npu(*tensors[:2], identity)).cpu().split(lengths)
    kept = [2.0 * (x[..., : len(x)] != 0) for x in weights]
    visible = HEADS * sum(n * (n + 1) / 2 for n in lengths)
    assert sum(x.sum() for x in kept) / visible == pytest.approx(1, abs=0.15)
    agree(dropping, lambda *x: plain(*x, lengths, lengths, kept=kept)[0], tensors)
