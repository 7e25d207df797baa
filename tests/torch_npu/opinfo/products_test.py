"""The products and recurrent networks that no OpInfo entry reaches."""

import copy
import os
import subprocess
import sys

import pytest
import torch
import torch_npu
from torch import nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch.utils._pytree import tree_leaves


@pytest.fixture
def no_tf32():
    """torch_npu permits it in convolutions."""
    torch.npu.conv.allow_hf32 = False
    yield
    torch.npu.conv.allow_hf32 = True


def passes(function, tensors, device):
    """The results, and the gradients of a random sum of them."""
    inputs = [x.detach().to(device).requires_grad_(x.is_floating_point()) for x in tensors]
    results = tree_leaves(function(*inputs))
    if not results[0].requires_grad:
        return [x.cpu() for x in results]
    torch.manual_seed(1)
    grads = [torch.randn(x.shape).to(x) for x in results]
    return [x.cpu() for x in (*results, *torch.autograd.grad(results, inputs, grads))]


def agree(function, *shapes, dtype=torch.float32, on_cpu=None):
    torch.manual_seed(0)
    scale = 0.5 if dtype.is_floating_point or dtype.is_complex else 50
    tensors = [(scale * torch.randn(shape, dtype=torch.complex128)) for shape in shapes]
    tensors = [(x if dtype.is_complex else x.real).to(dtype).contiguous() for x in tensors]
    theirs = passes(on_cpu or function, tensors, "cpu")
    torch.testing.assert_close(passes(function, tensors, "npu"), theirs)


@pytest.mark.parametrize("dtype", [torch.float64, torch.int32])
def test_matmuls_beyond_the_libraries(dtype):
    def products(a, b):
        scaled = torch.baddbmm(a[0, :, :1], a, b, beta=2, alpha=3)
        return torch.bmm(a, b), torch.mm(a[0], b[0]), torch.mv(a[0], b[0, :, 0]), scaled

    agree(products, (2, 3, 4), (2, 4, 5), dtype=dtype)


def test_complex_products_heed_a_lazy_conjugate():
    def products(a, b):
        summed = torch.addbmm(a[0, :, :1], a.conj(), b, beta=2, alpha=3)
        return a @ a.mH, a.conj() @ b, torch.mv(a[0].conj(), b[0, :, 0]), summed

    agree(products, (2, 3, 4), (2, 4, 5), dtype=torch.complex64)


@pytest.mark.parametrize(
    "product",
    [
        lambda z: torch.mm(z[0], z[0].mH),
        lambda z: torch.bmm(z, z.mH),
        lambda z: torch.addmm(z[0], z[0], z[0].mH),
        lambda z: torch.baddbmm(z, z, z.mH),
        lambda z: torch.vdot(z[0, 0], z[0, 0]),
    ],
    ids=["mm", "bmm", "addmm", "baddbmm", "vdot"],
)
def test_a_product_whose_conjugate_torch_npu_drops_is_refused(product):
    with pytest.raises(RuntimeError, match="has dtype complex64"):
        product(torch.full((2, 3, 3), 1j).npu())


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("axes", [1, 2, 3])
def test_float64_convolution(axes, transposed):
    stride, padding, dilation = ([2, 1, 3][:axes], [1, 0, 2][:axes], [1, 2, 2][:axes])
    extra = [1, 0, 2][:axes] if transposed else [0] * axes

    def convolve(*tensors):
        return torch.convolution(*tensors, stride, padding, dilation, transposed, extra, 2)

    weight = ((4, 3) if transposed else (6, 2)) + (3, 2, 2)[:axes]
    agree(convolve, (2, 4, 6, 5, 4)[: 2 + axes], weight, (6,), dtype=torch.float64)


@pytest.mark.usefixtures("no_tf32")
def test_conv_tbc():
    agree(lambda *tensors: torch.conv_tbc(*tensors, 1), (7, 2, 3), (2, 3, 4), (4,))


@pytest.mark.usefixtures("no_tf32")
def test_depthwise_convolution():
    def ours(x, weight, bias):
        return torch.ops.aten._conv_depthwise2d(x, weight, (3, 2), bias, (2, 1), (1, 0), (1, 2))

    def theirs(*tensors):
        return functional.conv2d(*tensors, (2, 1), (1, 0), (1, 2), 3)

    # PyTorch's derivative of this op forgets the groups.
    with torch.no_grad():
        agree(ours, (2, 3, 6, 5), (6, 1, 3, 2), (6,), on_cpu=theirs)


@pytest.mark.parametrize("biases", [[], [(12,), (12,)]])
def test_fused_lstm_cell(biases):
    def theirs(from_input, from_hidden, cell, *biases):
        i, f, g, o = (from_input + from_hidden + sum(biases)).chunk(4, 1)
        cell = f.sigmoid() * cell + i.sigmoid() * g.tanh()
        return o.sigmoid() * cell.tanh(), cell

    def ours(*tensors):
        return torch.ops.aten._thnn_fused_lstm_cell(*tensors)[:2]

    agree(ours, (2, 12), (2, 12), (2, 3), *biases, on_cpu=theirs)


def module_agrees(module, call, *shapes):
    names, weights = zip(*module.named_parameters(), strict=True)

    def run(*tensors):
        bound = dict(zip(names, tensors[len(shapes) :], strict=True))
        moved = copy.deepcopy(module).to(tensors[0].device)
        return call(
            lambda *given: torch.func.functional_call(moved, bound, given), *tensors[: len(shapes)]
        )

    agree(run, *shapes, *(weight.shape for weight in weights))


NETWORKS = [
    (nn.LSTM, {"bias": False}),
    (nn.LSTM, {"num_layers": 2, "bidirectional": True, "batch_first": True}),
    (nn.GRU, {"bias": False}),
    (nn.GRU, {"num_layers": 2, "bidirectional": True, "batch_first": True}),
]


@pytest.mark.parametrize(("kind", "options"), NETWORKS)
def test_networks(kind, options):
    module = kind(5, 4, **options)
    state = (module.num_layers * (1 + module.bidirectional), 3, 4)
    sequence = (3, 6, 5) if module.batch_first else (6, 3, 5)
    if kind is nn.GRU:
        module_agrees(module, lambda f, x, h: f(x, h), sequence, state)
    else:
        module_agrees(module, lambda f, x, h, c: f(x, (h, c)), sequence, state, state)


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_networks_in_inference(kind):
    with torch.no_grad():
        module_agrees(kind(5, 4, num_layers=2, dropout=0.5).eval(), lambda f, x: f(x), (6, 3, 5))


def test_dropout_between_layers_is_refused():
    with pytest.raises(RuntimeError, match="dropping between layers"):
        nn.GRU(5, 4, num_layers=2, dropout=0.5).npu()(torch.ones(6, 3, 5).npu())[0].cpu()


def test_a_padding_for_each_side(no_tf32):
    agree(
        lambda x, weight: torch._nnpack_spatial_convolution(x, weight, None, [1, 2]),
        (2, 3, 5, 6),
        (4, 3, 3, 3),
        on_cpu=lambda x, weight: functional.conv2d(x, weight, padding=[1, 2]),
    )


def test_a_gru_cell():
    module_agrees(nn.GRUCell(5, 4), lambda f, x, h: f(x, h), (3, 5), (3, 4))


def test_a_packed_lstm():
    # torch_npu keeps the padding, and so its own gradient of packing is wrong.
    x = torch.randn(5, 3, 5)

    def call(f, h, c):
        out, states = f(pack_padded_sequence(x.to(h.device), [5, 3, 1]), (h, c))
        return pad_packed_sequence(out)[0], states

    module_agrees(nn.LSTM(5, 4), call, (1, 3, 4), (1, 3, 4))


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_deep_networks_skip_the_padding(kind):
    lengths = torch.tensor([5, 3, 1])
    is_padding = torch.arange(5)[:, None] >= lengths
    module = kind(5, 4, num_layers=2, bidirectional=True)
    count = 2 if kind is nn.LSTM else 1
    settings = (True, 2, 0.0, True, True)

    def split(tensors):
        return tensors[:count] if kind is nn.LSTM else tensors[0], tensors[count:]

    def ours(x, *tensors):
        rows = x.masked_fill(is_padding[..., None].npu(), torch.nan).flatten(0, 1)
        network = torch.ops.npu._lstm_npu if kind is nn.LSTM else torch.ops.npu._gru_npu
        sizes = (~is_padding).sum(1).npu()
        return network(rows, *split(tensors), *settings, batch_sizes=sizes)[: 1 + count]

    def theirs(x, *tensors):
        packed = pack_padded_sequence(x, lengths)
        network = torch.lstm if kind is nn.LSTM else torch.gru
        out, *states = network(packed.data, packed.batch_sizes, *split(tensors), *settings)
        return pad_packed_sequence(packed._replace(data=out))[0], states

    weights = [weight.shape for weight in module.parameters()]
    agree(ours, (5, 3, 5), *[(4, 3, 4)] * count, *weights, on_cpu=theirs)


def attention_under_a_910b_name():
    def causal(*tensors):
        return functional.scaled_dot_product_attention(*tensors, is_causal=True, enable_gqa=True)

    agree(causal, (2, 4, 5, 8), (2, 2, 7, 8), (2, 2, 7, 8))

    dropping_by_mask(5)
    dropping_by_mask(261)


def dropping_by_mask(queries):
    # With one-hot values, the result shows which weights were kept.
    hidden = torch.arange(7) > torch.arange(queries)[:, None] % 5 + 2
    shapes = (2, 4, queries, 8), (2, 2, 7, 8), (2, 2, 7, 8)

    def dropping(q, k, v):
        torch.manual_seed(2)
        packed = [x.permute(2, 0, 1, 3).flatten(2) for x in (q, k, v)]
        options = {"atten_mask": hidden.npu(), "scale": 0.3, "keep_prob": 0.75}
        out = torch_npu.npu_fusion_attention(*packed, 4, "SBH", **options)[0]
        return out.unflatten(2, (4, 8)).permute(1, 2, 0, 3)

    probes = *map(torch.ones, shapes[:2]), torch.eye(7, 8).repeat(2, 2, 1, 1)
    kept = dropping(*(x.npu() for x in probes)).cpu()[..., :7] != 0
    assert 0.6 < kept[..., ~hidden].float().mean() < 0.9

    def theirs(q, k, v):
        k, v = (x.repeat_interleave(2, 1) for x in (k, v))
        return (0.3 * q @ k.mT).masked_fill(hidden, -torch.inf).softmax(-1) * kept / 0.75 @ v

    agree(dropping, *shapes, on_cpu=theirs)


def test_attention_under_a_910b_name():
    environment = os.environ | {"OPZERO_SOC": "Ascend910B3"}
    subprocess.run([sys.executable, __file__], check=True, env=environment)


if __name__ == "__main__":
    # PyTorch aborts if its autograd thread still frees a tensor when Python ends.
    torch.autograd.set_multithreading_enabled(False)
    attention_under_a_910b_name()
