"""What the serving operators mean, in plain PyTorch. The rows and torch_npu's cases share these."""

import functools
import itertools
import math

import torch
from torch.utils._pytree import tree_leaves, tree_map_only


def rounded_once(function):
    """Computes in float64, and gives the floats the dtype of the first one among the arguments."""

    def converted(tree, dtype):
        return tree_map_only(
            torch.Tensor, lambda x: x.to(dtype) if x.is_floating_point() else x, tree
        )

    @functools.wraps(function)
    def wrapped(*args):
        tensors = [x for x in tree_leaves(args) if isinstance(x, torch.Tensor)]
        dtype = next(x.dtype for x in tensors if x.is_floating_point())
        return converted(function(*converted(args, torch.float64)), dtype)

    return wrapped


@rounded_once
def rotary(x, cos, sin, mode=0, matrix=None):
    if mode == 3:
        x = torch.cat([x[..., ::2], x[..., 1::2]], -1)
    if matrix is not None:
        turned = x @ matrix
    elif mode == 1:
        turned = torch.stack([-x[..., 1::2], x[..., ::2]], -1).flatten(-2)
    elif mode == 2:
        a, b, c, d = x.chunk(4, -1)
        turned = torch.cat([-b, a, -d, c], -1)
    else:
        a, b = x.chunk(2, -1)
        turned = torch.cat([-b, a], -1)
    return x * cos + turned * sin


@rounded_once
def rotary_gradients(grad, cos, sin, x, mode):
    inputs = [each.detach().requires_grad_() for each in (x, cos, sin)]
    return torch.autograd.grad(rotary(*inputs, mode), inputs, grad)


@rounded_once
def cached_rotary(positions, query, key, cache, sections, head_size, is_neox, cache_mode=0):
    width = cache.shape[1]
    angles = cache[positions].unflatten(-1, (2, width // 2))
    if positions.dim() == 2:
        rows = [row for row, length in enumerate(sections) for _ in range(length)]
        if cache_mode == 1:
            rows = [pair % 3 if pair < 3 * sections[1] else 0 for pair in range(width // 2)]
        angles = torch.stack([angles[row, ..., pair] for pair, row in enumerate(rows)], -1)
    angles = angles.repeat(1, 1, 2) if is_neox else angles.repeat_interleave(2, -1)

    def turned(x):
        heads = x.unflatten(1, (x.shape[1] // head_size, head_size))
        start = rotary(heads[..., :width], angles[:, :1], angles[:, 1:], 0 if is_neox else 1)
        return torch.cat([start, heads[..., width:]], -1).flatten(1)

    return turned(query), turned(key)


@rounded_once
def adamw(param, m, v, power1, power2, lr, decay, beta1, beta2, eps, grad, largest, maximize):
    grad = -grad if maximize else grad
    m = beta1 * m + (1 - beta1) * grad
    v = beta2 * v + (1 - beta2) * grad**2
    variance = (v if largest is None else torch.maximum(v, largest)) / (1 - power2 * beta2)
    step = m / (1 - power1 * beta1) / (variance.sqrt() + eps)
    return param - lr * (decay * param + step), m, v


@rounded_once
def top_k_top_p(logits, p, k):
    values, order = logits.sort(stable=True)
    if k is not None:
        kth = values.gather(1, logits.shape[1] - k.long()[:, None])
        values = values.masked_fill(values < kth, -math.inf)
    if p is not None:
        goes = values.softmax(1).cumsum(1) <= 1 - p[:, None]
        goes[:, -1] = False
        values = values.masked_fill(goes, -math.inf)
    return torch.empty_like(values).scatter(1, order, values)


@rounded_once
def clipped_swiglu(x, groups, dim, alpha, limit, bias, interleaved):
    shape = list(x.shape)
    rows = x.reshape(math.prod(shape[:dim]), math.prod(shape[dim:]))
    a, b = (rows[:, ::2], rows[:, 1::2]) if interleaved else rows.chunk(2, 1)
    a = a.clamp(max=limit)
    result = a * torch.sigmoid(alpha * a) * (b.clamp(-limit, limit) + bias)
    if groups is not None:
        result[int(groups.sum()) :] = 0
    shape[dim] //= 2
    return result.reshape(shape)


def by_slot(cache, mode):
    """A view of the cache with a block's slots on its second axis."""
    return cache.transpose(1, 2) if mode == "PA_NZ" else cache


def scattered(tokens, cache, slots, mode):
    cache = cache.clone()
    blocks = by_slot(cache, mode)
    for token, slot in zip(tokens, slots.tolist(), strict=True):
        if slot >= 0:
            blocks[divmod(slot, blocks.shape[1])] = token.reshape(blocks.shape[2:])
    return cache


def gathered(cache, tables, lengths, out, offsets, mode, is_cumulative):
    blocks, out = by_slot(cache, mode), out.clone()
    size = blocks.shape[1]
    places = [
        (int(tables[n, at // size + (0 if offsets is None else offsets[n] // size)]), at % size)
        for n, length in enumerate((lengths.diff() if is_cumulative else lengths).tolist())
        for at in range(length)
    ]
    for row, place in zip(out, places, strict=False):
        row[:] = blocks[place].reshape(row.shape) if place[0] >= 0 else 0
    return out


def wide(x):
    """Quantising computes in float32 or more, and a level depends on each rounding."""
    return x.to(torch.promote_types(x.dtype, torch.float32))


def along(numbers, x, axis):
    shape = [1] * x.dim()
    shape[axis] = -1
    return numbers.to(wide(x).dtype).reshape(shape)


def signed_codes(steps, dtype):
    if dtype == torch.int8:
        return steps.round().clamp(-128, 127).nan_to_num().to(dtype)
    nibbles = steps.round().clamp(-8, 7).nan_to_num().long() % 16
    return (nibbles[..., ::2] + 16 * nibbles[..., 1::2]).byte().contiguous().view(dtype)


def quantize(x, scale, zero, dtype, axis):
    steps = wide(x) / along(scale, x, axis)
    if zero is not None:
        steps = steps + along(zero, x, axis)
    return steps.round().double().clamp(torch.iinfo(dtype).min, torch.iinfo(dtype).max).to(dtype)


def ascend_quant(x, scale, offset, dtype, axis=-1):
    steps = wide(x) * along(scale, x, axis)
    return signed_codes(steps if offset is None else steps + along(offset, x, axis), dtype)


def dynamic_quant(x, smooth=None, ends=None, dtype=torch.int8, symmetric=True, mode="pertoken"):
    axis = {"pertoken": -1, "perchannel": -2, "pertensor": ()}[mode]
    x, top = x.float(), 127 if dtype == torch.int8 else 7
    if ends is not None:
        sizes = ends.diff(prepend=ends.new_zeros(1))
        x = x * smooth.repeat_interleave(sizes, 0).reshape(x.shape)
    elif smooth is not None:
        x = x * along(smooth, x, axis)
    if symmetric:
        numbers = [x.abs().amax(axis, keepdim=True) / top]
        steps = x / numbers[0]
    else:
        largest = x.amax(axis, keepdim=True)
        scale = (largest - x.amin(axis, keepdim=True)) / (2 * top + 1)
        numbers = [scale, top - largest / scale]
        steps = x / scale + numbers[1]
    numbers = [n.reshape(1) if mode == "pertensor" else n.squeeze(axis) for n in numbers]
    return signed_codes(steps, dtype), *numbers


def latent_stored(tokens, cache, scale, index, mode):
    batches, _, length, size = tokens.shape
    tokens = tokens if scale is None else signed_codes(tokens * scale, torch.int8)
    cache = cache.clone(memory_format=torch.contiguous_format)
    slots = cache.shape[1]
    blocks = cache.transpose(1, 2) if mode == "Norm" else cache
    if "NZ" in mode:
        chunk = 16 if scale is None else 32
        blocks = cache.view(len(cache), size // chunk, slots, chunk).transpose(1, 2)
    for n, at in itertools.product(range(batches), range(length)):
        entry = int(index.reshape(batches, -1)[n, at // slots if "BLK" in mode else at])
        place = (entry // slots, (at if "BLK" in mode else entry) % slots)
        if entry >= 0:
            blocks[(n, entry) if mode == "Norm" else place] = tokens[n, 0, at].view(
                blocks.shape[2:]
            )
    return cache


def latent_caches(kv, gamma, cos, sin, index, keys, latents, scales, v, mode):
    """The two caches, and the two results that went into them."""
    x, width = kv.double(), cos.shape[-1]
    normed = torch.rms_norm(x[..., : len(gamma)], gamma.shape, gamma.double(), 1e-5)
    if v is None:
        key, latent = rotary(x[..., len(gamma) :], cos, sin, 3), normed
    else:
        key = torch.cat([rotary(normed[..., :width], cos, sin, 3), normed[..., width:]], -1)
        latent = v.double()
    return (
        latent_stored(key, keys, scales[0], index, mode),
        latent_stored(latent, latents, scales[1], index, mode),
        key.to(kv.dtype),
        latent.to(kv.dtype),
    )


@rounded_once
def transposed_product(a, b, order_a, order_b, splits):
    rows = torch.einsum("bmk,bkn->mbn", a.permute(order_a), b.permute(order_b))
    return rows if splits == 1 else torch.stack(rows.flatten(1).chunk(splits, 1))


@rounded_once
def delta_rule(query, key, value, beta, state, lengths, scale, g):
    """Token by token."""
    query, key = (x.repeat_interleave(value.shape[1] // x.shape[1], 1) for x in (query, key))
    out, state = torch.zeros_like(value), state.clone()
    for at, n in enumerate(torch.repeat_interleave(lengths.long()).tolist()):
        if g is not None:
            state[n] *= g[at].exp()[:, None, None]
        error = value[at] - torch.einsum("hvk,hk->hv", state[n], key[at])
        state[n] += torch.einsum("h,hv,hk->hvk", beta[at], error, key[at])
        out[at] = scale * torch.einsum("hvk,hk->hv", state[n], query[at])
    return out, state


def index_scores(query, key, weights, query_lengths, key_lengths, tables):
    """For each query of each sequence: its place, its keys' scores, and how many queries follow."""
    is_packed = query.dim() == 3
    for n in range(len(query_lengths if is_packed else query)):
        if is_packed:
            places = [(t,) for t in range(*[0, *query_lengths.tolist()][n : n + 2])]
        else:
            count = query.shape[1] if query_lengths is None else int(query_lengths[n])
            places = [(n, t) for t in range(count)]
        if key.dim() == 3:
            keys = key[slice(*[0, *key_lengths.tolist()][n : n + 2])]
        else:
            keys = key[n] if tables is None else key[tables[n]].flatten(0, 1)
            keys = keys if key_lengths is None else keys[: key_lengths[n]]
        for later, place in enumerate(reversed(places)):
            yield place, weights[place] @ (query[place] @ keys[:, 0].T).relu(), later


@rounded_once
def indexer(query, key, weights, query_lengths, key_lengths, tables, count, mode):
    values = query.new_full((*query.shape[:-2], 1, count), -math.inf)
    indices = torch.full(values.shape, -1, dtype=torch.int32)
    for place, scores, later in index_scores(
        query, key, weights, query_lengths, key_lengths, tables
    ):
        seen = scores[: max(len(scores) - later, 0)] if mode == 3 else scores
        best, at = (x[:count] for x in seen.sort(descending=True, stable=True))
        values[place][0, : len(at)], indices[place][0, : len(at)] = best, at
    return indices, values


@rounded_once
def indexer_gradients(query, key, grad, indices, weights, query_lengths, key_lengths):
    inputs = [x.detach().requires_grad_() for x in (query, key, weights)]
    total = sum(0 * x.sum() for x in inputs)
    for place, scores, _ in index_scores(*inputs, query_lengths, key_lengths, None):
        at = indices[place]
        total = total + scores[at[at >= 0]] @ grad[place][at >= 0]
    return torch.autograd.grad(total, inputs)


def philox(seed, block, offset):
    """Philox4x32-10."""
    (b, a), (d, c), (high, low) = (divmod(n, 2**32) for n in (block, offset, seed))
    for _ in range(10):
        left, right = divmod(a * 0xD2511F53, 2**32), divmod(c * 0xCD9E8D57, 2**32)
        a, b, c, d = right[0] ^ b ^ low, right[1], left[0] ^ d ^ high, left[1]
        low, high = (low + 0x9E3779B9) % 2**32, (high + 0xBB67AE85) % 2**32
    return a, b, c, d


def dropout_mask(shape, p, seed, offset):
    mask = [0] * (-(-math.prod(shape) // 128) * 16)
    for at in range(math.prod(shape)):
        mask[at // 8] |= (philox(seed, at // 4, offset)[at % 4] >> 8 >= p * 2**24) << at % 8
    return torch.tensor(mask, dtype=torch.uint8)
