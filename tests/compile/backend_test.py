"""What a user of torch.compile relies on."""

import copy
import logging
import math
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from checks import assert_like_eager, assert_same, compiled, traced_graphs
from opzero._compile import region
from snippets import run_page
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint


def learned(*shape):
    return torch.randn(shape, requires_grad=True)


def test_the_page_runs_with_no_compiler():
    run_page(Path("docs/compile.md"), PATH="/nowhere", CXX="/nowhere/c++")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"options": {"stricter": True}}, "no option 'stricter'"),
        ({"options": {"strict": "no"}}, "must be True or False"),
        ({"mode": "max-autotune"}, "no mode 'max-autotune'"),
    ],
)
def test_unknown_settings_are_refused(settings, message):
    with pytest.raises(RuntimeError, match=message):
        torch.compile(lambda x: x + 1, backend="opzero", **settings)(torch.ones(2))


def test_a_graph_is_planned_once_and_gives_fresh_tensors(replays):
    def twice(x):
        return (x * x + 1).sqrt(), (x * x + 1).sqrt(), x.clone()

    function, inputs = compiled(twice), [torch.randn(5, 7) for _ in range(3)]
    results = [function(x) for x in inputs]
    assert_same(results, [twice(x) for x in inputs])
    assert len({x.data_ptr() for x in [*inputs, *(x for each in results for x in each)]}) == 12
    assert [replay.launch_count for replay in replays] == [1]


def test_a_large_backward_pass_frees_saved_tensors_as_it_goes(monkeypatch):
    layers = nn.Sequential(*(part for _ in range(4) for part in (nn.Linear(2048, 2048), nn.Tanh())))
    x, saved, alive, run = torch.randn(3, 2048), [], [], region.Region.run

    def counting_run(*arguments):
        alive.append(sum(each() is not None for each in saved))
        return run(*arguments)

    def watched(tensor):
        saved.append(weakref.ref(tensor.untyped_storage()))
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(watched, lambda tensor: tensor):
        loss = compiled(lambda x: layers(x).sum())(x)
    monkeypatch.setattr(region.Region, "run", counting_run)
    gradients = torch.autograd.grad(loss, layers.parameters())
    assert len(alive) >= 4 and alive[-1] <= alive[0] - 3
    assert_same(gradients, torch.autograd.grad(layers(x).sum(), layers.parameters()))


def lacks_an_operator(x):
    return (x.exp() + 1).lgamma().sin()


def is_refused_its_dtype(x):
    heads = x.double().exp().view(1, 1, 3, 4)
    return functional.scaled_dot_product_attention(heads, heads, heads).sin()


@pytest.mark.parametrize(
    ("function", "op"), [(lacks_an_operator, "lgamma"), (is_refused_its_dtype, "attention")]
)
def test_what_opzero_lacks_runs_in_pytorch_unless_strict(function, op, caplog, replays):
    x = torch.randn(3, 4)
    lenient = compiled(function, strict=False)
    with caplog.at_level(logging.WARNING, "opzero"):
        for _ in range(2):
            assert_same(lenient(x), function(x))
    assert [op in record.message for record in caplog.records] == [True]
    assert len(replays) == 2
    with pytest.raises(RuntimeError, match=f"strict forbids PyTorch to run .*{op}"):
        compiled(function)(x)


def test_shapes_that_depend_on_the_data():
    def positives(x):
        chosen = x[x > 0]
        return (chosen * 2).cumsum(0) + chosen.numel(), x * x.argmax().item()

    function = compiled(positives, strict=False)
    for x in [*torch.randn(4, 9), -torch.ones(9)]:
        assert_same(function(x), positives(x))


def test_new_sizes_are_planned_but_not_traced(replays):
    def pooled(x):
        both = torch.cat([x, x * 2], 1)
        return both.view(x.shape[0], 2, -1).sum(1) / both.shape[1], x.sum()

    function, before = compiled(pooled, dynamic=True), traced_graphs()
    for shape in [(3, 5), (4, 9), (2, 7), (4, 9), (3, 5)]:
        x = torch.randn(shape)
        assert_same(function(x), pooled(x))
    assert (traced_graphs() - before, len(replays)) == (1, 3)


def test_only_recent_sizes_keep_their_plans(replays):
    function = compiled(torch.sum, dynamic=True)
    lengths = range(2, 3 + region.MAX_SIZES)
    for length in [*lengths, lengths[-1], lengths[0]]:
        assert function(torch.ones(length)) == length
    assert len(replays) == len(lengths) + 1


def test_training_with_changing_sizes():
    model = nn.Sequential(nn.Conv1d(3, 4, 3, stride=2), nn.GELU(), nn.GroupNorm(2, 4))
    function, before = compiled(model, dynamic=True), traced_graphs()
    for shape in [(2, 3, 11), (5, 3, 18)]:
        x = learned(*shape)
        wanted = [x, *model.parameters()]
        ours, theirs = (
            torch.autograd.grad(side(x).sin().sum(), wanted) for side in (function, model)
        )
        assert_same(ours, theirs, rtol=1e-4, atol=1e-4)
    assert traced_graphs() - before == 1


def test_numbers_that_change():
    def scaled(x, count, factor):
        return x * factor + count, count + 1

    function, x = compiled(scaled, dynamic=True), torch.randn(4)
    for numbers in [(2, 0.5), (3, 0.25), (7, -1.5)]:
        assert_same(function(x, *numbers), scaled(x, *numbers))


def test_arithmetic_on_floats_that_change():
    def scaled(x, rate):
        return functional.interpolate(x, scale_factor=2.0) * (x.shape[2] / rate + 1 / rate**2)

    function = compiled(scaled, dynamic=True)
    for length, rate in [(5, 0.5), (7, 0.3)]:
        x = learned(2, 3, length, 4)
        results = [side(x, rate) for side in (function, scaled)]
        assert_same(*((y, torch.autograd.grad(y.sum(), x)) for y in results))


def test_integers_promote_to_the_default_dtype():
    def mixed(n):
        floats = n / 7, n / (n + 1), n * 0.1, 0.1 - n, n.sqrt(), 1.1 ** (n % 9), n % 0.7, n // 0.1
        return *floats, (n > 1) * 0.1, n * 0.1j, n > 2**24 + 0.5, torch.isin(n, 2.0**24)

    n = torch.tensor([1, 3, 2**24 + 1])
    torch.set_default_dtype(torch.float64)
    try:
        assert_same(compiled(mixed)(n), mixed(n), rtol=1e-14, atol=0)
    finally:
        torch.set_default_dtype(torch.float32)


def test_a_growing_cache_plans_only_what_touches_it(replays):
    def decode(x, weight, caches):
        grown = []
        for cache in caches:
            for _ in range(6):
                x = (x @ weight).tanh()
            grown.append(torch.cat([cache, x]))
            x = grown[-1].mean(0, keepdim=True)
        return x, grown

    function, x, weight = compiled(decode), torch.randn(1, 8), torch.randn(8, 8) / 3
    caches = [torch.randn(3, 8) for _ in range(6)]
    for cache in caches:
        torch._dynamo.mark_dynamic(cache, 0)
    _, caches = function(x, weight, caches)
    replays.clear()
    assert_same(function(x, weight, caches), decode(x, weight, caches))
    assert ["MatMul" in replay.describe() for replay in replays] == [False]


def swaps(x, y):
    old = x.clone()
    x.copy_(y)
    y.copy_(old)
    return x - y


def writes_parts(x, y):
    x[1:, ::2] += y[:-1, :2]
    y.t()[0] = 7
    x.diagonal().mul_(3)
    return x[2], y * 2


def transposes_itself(x, y):
    x.copy_(x.t() + y)
    x[x > 0] = 0.5
    return x.sum()


@pytest.mark.parametrize("function", [swaps, writes_parts, transposes_itself])
def test_mutated_inputs(function):
    assert_like_eager(function, torch.randn(4, 4), torch.randn(4, 4))


def test_inputs_that_share_memory():
    def update(a, b):
        a.mul_(2)
        return a + b

    def views(x):
        return x[1:], x[:-1]

    for arguments_of in (views, lambda x: (x, x)):
        torch.compiler.reset()
        ours, theirs = torch.arange(6.0), torch.arange(6.0)
        assert_same(compiled(update)(*arguments_of(ours)), update(*arguments_of(theirs)))
        assert_same(ours, theirs)
    function, x = compiled(lambda a, b: a - 2 * b), torch.randn(6)
    for a, b in [(x[:5], torch.randn(5)), views(x), (x[:5], x[:5])]:
        assert_same(function(a, b), a - 2 * b)


def test_a_static_cache_is_updated_where_it_lies(replays):
    def store(keys, values, position, new):
        keys.index_copy_(1, position, new)
        values[:, position] = new * 2
        return keys.sum(1) + values.sum(1)

    keys = torch.randn(2, 4096, 8)
    assert_like_eager(store, keys * 0, keys * 0, torch.tensor([5]), torch.randn(2, 1, 8))
    assert replays[0].workspace_size < keys.nbytes


def test_writes_into_views_have_gradients():
    def patched(x):
        y = x * 2
        y[:, 1:3] += x[:, :2].cos()
        y[0] = x[1].sin()
        return y

    assert_like_eager(patched, learned(3, 4))


def test_results_have_eagers_strides_and_share_its_memory():
    def views(x, weight):
        y = functional.conv2d(x, weight).relu()
        return y, y[:, 1], y.sum(1).mT + 1, x[0], y[:1].expand_as(y)

    x = torch.randn(2, 3, 6, 5).contiguous(memory_format=torch.channels_last)
    weight = torch.randn(4, 3, 3, 3) / 5
    assert_like_eager(views, x, weight)
    whole, part, _, row, repeated = compiled(views)(x, weight)
    whole.fill_(3)
    assert (part == 3).all() and (repeated == 3).all() and row.data_ptr() == x.data_ptr()


def test_saved_tensors_may_come_back_with_other_strides():
    def product(a, b):
        return (a @ b).sin()

    function, a, b = compiled(product), learned(4, 5), learned(5, 6)
    expected = torch.autograd.grad(product(a, b).sum(), (a, b))
    for unpack in (lambda x: x, lambda x: x.mT.contiguous().mT, torch.Tensor.contiguous):
        with torch.autograd.graph.saved_tensors_hooks(torch.Tensor.detach, unpack):
            loss = function(a, b).sum()
        torch.testing.assert_close(torch.autograd.grad(loss, (a, b)), expected)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_graph_can_be_retained(dynamic):
    def chain(x):
        return (x @ x @ x).sin()

    function, x = compiled(chain, dynamic=dynamic), learned(4, 4)
    (expected,) = torch.autograd.grad(chain(x).sum(), x)
    function(x).sum().backward()
    loss = function(x).sum()
    loss.backward(retain_graph=True)
    loss.backward()
    assert_same(x.grad, 3 * expected, rtol=1e-4, atol=1e-4)


def test_training_steps_with_a_compiled_optimizer():
    first = nn.Sequential(
        nn.Conv2d(3, 4, 3, bias=False), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()
    ).append(nn.Linear(16, 5))
    x, labels = torch.randn(6, 3, 6, 6), torch.randint(5, (6,))

    def train(wrap):
        model = copy.deepcopy(first)
        optimizer = torch.optim.Adam(model.parameters(), foreach=True)
        loss, step = wrap(lambda: functional.cross_entropy(model(x), labels)), wrap(optimizer.step)
        for _ in range(3):
            optimizer.zero_grad()
            loss().backward()
            step()
        return model.state_dict()

    ours = train(torch.compile(backend="opzero", options={"strict": True}))
    assert_same(ours, train(lambda function: function))


def test_a_compiled_optimizer_follows_its_learning_rate():
    def train(wrap):
        weight = torch.linspace(-1, 2, 5).requires_grad_()
        optimizer = torch.optim.RMSprop([weight], lr=0.1, momentum=0.9)
        step = wrap(optimizer.step)
        for _ in range(4):
            weight.grad = weight.detach().cos()
            step()
            optimizer.param_groups[0]["lr"] *= 0.7
        return weight

    ours = train(torch.compile(backend="opzero", options={"strict": True}))
    assert_same(ours, train(lambda function: function))


def test_a_change_to_a_weight_is_always_seen():
    model, x = nn.Linear(4, 3), torch.randn(2, 4)
    function = compiled(model)
    changes = [
        lambda: None,
        lambda: model.weight.mul_(2),
        lambda: model.weight.data.add_(1),
        lambda: setattr(model.weight, "data", torch.randn(3, 4)),
    ]
    with torch.no_grad():
        for change in changes:
            change()
            assert_same(function(x), model(x))


def test_autocast():
    model, x = nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8), nn.Linear(8, 2)), torch.randn(4, 8)

    def run(side):
        with torch.autocast("cpu", torch.bfloat16):
            y = side(x)
        return y, torch.autograd.grad(y.float().square().sum(), model[0].weight)

    ours = run(compiled(model))
    assert ours[0].dtype == torch.bfloat16
    assert_same(ours, run(model), rtol=2**-6, atol=2**-6)


def test_random_numbers_follow_the_seed_and_differ_between_calls_and_ops():
    def draw(x):
        return (
            torch.rand_like(x),
            torch.rand_like(x),
            torch.randn_like(x) * 2 + 1,
            torch.randint(3, 7, x.shape).float(),
            functional.dropout(x, 0.25),
            torch.bernoulli(x * 0.3),
            torch.empty_like(x).exponential_(4),
            torch.multinomial(x[:2].cumsum(0), len(x), replacement=True).float(),
            torch.randperm(len(x)) / len(x),
        )

    function, x = compiled(draw), torch.ones(40_000)
    torch.manual_seed(1)
    first, second = function(x), function(x)
    torch.manual_seed(1)
    assert_same(function(x), first, rtol=0, atol=0)
    assert not any(map(torch.equal, first, second)) and not torch.equal(*first[:2])
    for ours, theirs in zip(first, draw(x), strict=True):
        # Six standard errors of the difference.
        margin = 6 * math.sqrt(2 / len(x)) * theirs.std().item()
        assert_same(torch.std_mean(ours), torch.std_mean(theirs), rtol=0, atol=1.5 * margin)


def test_dropout_has_the_gradient_of_what_it_kept():
    def drop(x):
        return functional.dropout(x.exp(), 0.5)

    for function in (compiled(drop), lambda x: checkpoint(compiled(drop), x, use_reentrant=False)):
        x = learned(1000)
        y = function(x)
        y.sum().backward()
        assert 400 < y.count_nonzero() < 600
        assert_same(x.grad, y.detach())


def test_dropout_inside_a_checkpoint_runs_in_pytorch_unless_strict(caplog):
    def drop(x):
        return checkpoint(lambda x: functional.dropout(x.exp(), 0.5), x, use_reentrant=False)

    x = learned(1000)
    with caplog.at_level(logging.WARNING, "opzero"):
        y = compiled(drop, strict=False)(x)
        y.sum().backward()
    assert 400 < y.count_nonzero() < 600
    assert_same(x.grad, y.detach())
    assert ["dropout" in record.message for record in caplog.records] == [True, True]
    with pytest.raises(RuntimeError, match=r"strict forbids .* a checkpoint must draw"):
        compiled(drop)(x)


@pytest.mark.parametrize(
    ("lookup", "bad"),
    [
        (lambda x, i: x[i], 4),
        (lambda x, i: x[i], -5),
        (lambda x, i: functional.embedding(i, x), -1),
        (lambda x, i: x[0].gather(0, i), -1),
        (lambda x, i: x[0].scatter(0, i, 1.0), -1),
        (lambda x, i: functional.cross_entropy(x[:1], i), 3),
    ],
)
def test_a_bad_index_raises_and_the_next_call_works(lookup, bad):
    function, x, good = compiled(lookup), torch.randn(4, 3), torch.tensor([2])
    with pytest.raises(IndexError):
        function(x, torch.tensor([bad]))
    assert_same(function(x, good), lookup(x, good))


def test_two_threads_call_one_model():
    model = nn.Sequential(nn.Linear(32, 64), nn.GELU(), nn.Linear(64, 8), nn.Softmax(-1))
    function = compiled(model.requires_grad_(False), dynamic=True)
    inputs = [torch.randn(2 + i % 7, 32) for i in range(200)]
    function(inputs[0])
    with ThreadPoolExecutor(2) as pool:
        assert_same(list(pool.map(function, inputs)), list(map(model, inputs)))


def test_constants_views_of_bits_and_control_flow():
    def mixed(x):
        y = x * torch.tensor([1.0, 2.0, 3.0, 4.0])
        bits = y.view(torch.int32) >> 23
        return bits, y.unfold(1, 2, 1).sum(-1), (y * 200).to(torch.int16), x[:0] + 1

    def branches(x):
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x * 2,)) + 1

    assert_like_eager(mixed, torch.randn(3, 4))
    assert_like_eager(branches, torch.randn(3, 4), strict=False)


@pytest.mark.parametrize("dtype", [torch.int64, torch.bfloat16, torch.float32])
@pytest.mark.parametrize("space", [torch.linspace, torch.logspace])
def test_a_range_between_tensors_rounds_its_ends_as_eager_does(space, dtype):
    def function(start, end):
        return space(start, end, 50, dtype=dtype)

    ends = torch.tensor(4.3), torch.tensor(1.0)
    assert_same(compiled(function, strict=False)(*ends), function(*ends))
