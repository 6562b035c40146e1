"""Functions and modules through torch.compile, beside eager PyTorch."""

import copy
import threading
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn import functional

import tenweld
from tenweld.torch import backend, report

pytestmark = pytest.mark.devices("cpu", "cuda")


@pytest.fixture(autouse=True)
def place(device):
    with torch.device(device.name), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def compiled(function, **options):
    return torch.compile(function, backend=backend, fullgraph=True, **options)


def assert_close(actual, expected, **options):
    torch.testing.assert_close(actual, expected, **{"rtol": 1e-4, "atol": 1e-4} | options)


def check(function, *calls, **options):
    """The results, their strides, and what becomes of the arguments."""
    fast = compiled(function, **options)
    for args in calls:
        copies = copy.deepcopy(args)
        assert_close(fast(*args), function(*copies), check_stride=True, equal_nan=True)
        assert_close(args, copies, equal_nan=True)


def assert_all_compiled(graphs=1):
    found = report()
    assert (found.graphs, found.models, dict(found.in_pytorch)) == (graphs, graphs, {})


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 24, 3, 2, 1), nn.BatchNorm2d(24), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
        )
        self.mix, self.head = nn.Conv2d(24, 24, 3, padding=1), nn.Linear(24, 5)

    def forward(self, x):
        x = self.stem(x)
        x = x + functional.silu(self.mix(x))
        return self.head(functional.adaptive_avg_pool2d(x, 1).flatten(1))


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.qkv = nn.LayerNorm(32), nn.Linear(32, 96)

    def forward(self, x):
        q, k, v = self.qkv(self.norm(x)).reshape(*x.shape[:2], 3, 2, 16).permute(2, 0, 3, 1, 4)
        seen = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return x + seen.transpose(1, 2).flatten(2)


@torch.no_grad()
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_net_is_one_model(layout):
    net = Net().eval().to(memory_format=layout)
    check(net, [torch.randn(2, 3, 33, 20).to(memory_format=layout)])
    assert_all_compiled()


@torch.no_grad()
def test_one_model_serves_all_sizes():
    check(
        Attention(),
        *([torch.randn(*sizes, 32)] for sizes in [(3, 7), (2, 70), (5, 9)]),
        dynamic=True,
    )
    assert_all_compiled()


@torch.no_grad()
def test_weights_that_change_are_seen():
    layer, x = nn.Linear(8, 8), torch.randn(3, 8)
    fast = compiled(layer)
    changes = [
        lambda: None,
        lambda: layer.weight.mul_(2),
        # These two leave no trace in the tensor's version.
        lambda: layer.weight.data.add_(1),
        lambda: setattr(layer.weight, "data", torch.randn(8, 8)),
        lambda: layer.load_state_dict(nn.Linear(8, 8).state_dict(), assign=True),
    ]
    for change in changes:
        change()
        assert_close(fast(x), layer(x))
    assert_all_compiled()


@pytest.mark.parametrize(
    ("make", "shapes", "dynamic"),
    [
        (Net, [(4, 3, 16, 16)] * 2, False),
        (Attention, [(2, 600, 32)] * 2, False),
        (Attention, [(2, 9, 32), (3, 300, 32)], True),
    ],
)
def test_training(make, shapes, dynamic):
    eager = make()
    twin = copy.deepcopy(eager)
    fast = compiled(twin, dynamic=dynamic)
    for x in map(torch.randn, shapes):
        for net in eager, fast:
            net.zero_grad()
            net(x).square().mean().backward()
            torch.optim.SGD(net.parameters(), 0.1).step()
        assert_close([p.grad for p in twin.parameters()], [p.grad for p in eager.parameters()])
    assert_close(twin.state_dict(), eager.state_dict())
    assert_all_compiled(graphs=2)


def test_a_tensor_that_a_hook_stores_in_another_layout():
    net, x = Attention(), torch.randn(2, 9, 32)
    expected = torch.autograd.grad(net(x).square().sum(), list(net.parameters()))
    with torch.autograd.graph.saved_tensors_hooks(torch.Tensor.contiguous, lambda x: x):
        loss = compiled(net)(x).square().sum()
    assert_close(torch.autograd.grad(loss, list(net.parameters())), expected)


def test_the_backward_of_attention_in_pytorch(monkeypatch):
    monkeypatch.delitem(tenweld._torch.operators.LOWERINGS, "tenweld::attention_backward")
    net, x = Attention(), torch.randn(2, 9, 32, requires_grad=True)
    assert_close(*(torch.autograd.grad(f(x).square().sum(), x) for f in (compiled(net), net)))
    assert [name for name, _ in report().in_pytorch] == ["tenweld.attention_backward.default"]


VIEWS = {
    "transposed": lambda x: x.mT,
    "columns": lambda x: x[..., 3:9],
    "every other": lambda x: x[::2, :, 1::2],
    "expanded": lambda x: x[:, :1].expand(-1, 7, -1),
    "windows": lambda x: x[0].unfold(1, 4, 2),
    "offset": lambda x: x[1:],
    "empty": lambda x: x[:, :0],
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_strided_input_is_read_where_it_lies(view, dynamic):
    x = view(torch.randn(5, 6, 12))
    fast = compiled(lambda x: x.sum(1) * 2, dynamic=dynamic)
    assert_close(fast(x), x.sum(1) * 2)
    with torch.profiler.profile() as profile:
        fast(x)
    assert not {"aten::copy_", "aten::clone"} & {each.name for each in profile.events()}


def test_a_view_of_an_input_stays_a_view():
    x = torch.zeros(4, 6)
    view, other = compiled(lambda x: (x[1:, ::2].t(), x + 1))(x)
    view.fill_(3)
    assert (x.sum(), other.sum()) == (27, 24)


def update(x, y):
    x.mul_(2).add_(y)
    return x.sum(0)


def swap(x, y):
    old = x.clone()
    x.copy_(y.flip(0))
    y.copy_(old.roll(1, 1))


def assign(x, y):
    x[1:3, ::2] = y[:2, :3]
    x[0] += 1
    x.diagonal().zero_()
    y[y > 0] = 5
    return x @ y.t()


@pytest.mark.parametrize("function", [update, swap, assign])
def test_updates_in_place(function):
    check(function, [torch.randn(4, 6), torch.randn(6, 4).t()])
    assert_all_compiled()


def test_updates_of_inputs_that_have_gaps_or_share_memory():
    for split in lambda x: (x[:, :3], x[:, 3:]), lambda x: (x[:3], x[1:]), lambda x: (x[1], x[::2]):
        torch.compiler.reset()
        x = torch.randn(4, 6)
        y = x.clone()
        assert_close(
            compiled(lambda a, b: a.add_(b.sum()) * b.sum())(*split(x)),
            (lambda a, b: a.add_(b.sum()) * b.sum())(*split(y)),
        )
        assert_close(x, y)


def test_a_cache_is_written_at_a_changing_position():
    def step(cache, row, at):
        cache[:, at : at + 1] = row
        cache.index_copy_(1, torch.tensor([0]), row * 2)
        return cache.sum(1) * at

    check(step, *([torch.randn(2, 9, 4), torch.randn(2, 1, 4), at] for at in (2, 3, 7)))
    assert not report().in_pytorch
    assert report().graphs == 2


def test_a_slice_whose_bounds_wrap_and_clamp():
    def function(x, n):
        y = x.clone()
        y[:n] *= 2
        return x[x.shape[0] - 8 :] * 2, x[: x.shape[0] - 8] + 1, y

    check(function, *([torch.randn(size), n] for size, n in [(12, 3), (11, -2), (6, -9), (3, 20)]))
    assert not report().in_pytorch


def test_a_number_beyond_a_narrow_type_wraps():
    x = torch.arange(250, 256, dtype=torch.uint8)
    check(lambda x, n: (x > n, x == n, x + n), [x, 3], [x, 300], [x, -1])


def test_tangents_without_plain_memory():
    class Negate(torch.autograd.Function):
        forward = staticmethod(lambda context, x: -x)
        backward = staticmethod(lambda context, g: torch._neg_view(g))

    x, fast = torch.randn(4, requires_grad=True), compiled(torch.sin)
    for loss in lambda y: (y.sgn() * x).sum(), lambda y: Negate.apply(y).square().sum():
        assert_close(*(torch.autograd.grad(loss(f(x)), x) for f in (fast, torch.sin)))
    with pytest.raises(tenweld.UsageError, match="batch of gradients"):
        torch.autograd.functional.jacobian(fast, x, vectorize=True)


@pytest.mark.parametrize("foreach", [False, True])
def test_an_optimisers_step(foreach):
    nets = [nn.Linear(5, 3)]
    nets.append(copy.deepcopy(nets[0]))
    x = torch.randn(4, 5)
    for net, wrap in zip(nets, [lambda step: step, torch.compile(backend=backend)], strict=True):
        optimizer = torch.optim.AdamW(net.parameters(), 0.1, amsgrad=True, foreach=foreach)
        step = wrap(optimizer.step)
        for _ in range(3):
            optimizer.zero_grad()
            net(x).square().sum().backward()
            step()
    assert_close(*(net.state_dict() for net in nets))
    assert_all_compiled()


def test_numbers_that_change():
    calls = [[torch.randn(5), n, scale] for n, scale in [(3, 0.5), (-4, 2.5), (2**40, -1.5)]]
    check(lambda x, n, scale: x * scale + n % 7 + (n > 0), *calls)
    assert not report().in_pytorch


def test_operators_that_have_no_opinfo():
    def function(x, n):
        blank = torch.empty(3), torch.empty_like(x.t()), torch.empty_strided((2, 3), (1, 2))
        filled = [each.copy_(x[0, 0]) + 1 for each in blank]
        scaled = functional.interpolate(x[None], scale_factor=1.5, mode="linear")
        strided = (x + 1).as_strided((2, 2), (1, 3), 2) * 2
        return n << 2, n >> 1, filled, scaled, strided, torch.tensor([1.0, 2.0]) * x[0, :2]

    check(function, [torch.randn(4, 6), torch.arange(-3, 9)], dynamic=True)
    assert_all_compiled()


def test_special_values():
    x = torch.tensor([torch.nan, -torch.inf, torch.inf, -0.0, 0.0, -2.5, 1e-40, 3.5])
    pairs = x[:, None].expand(8, 8).contiguous()

    def function(x, pairs):
        unary = [torch.relu, torch.sign, torch.sigmoid, torch.tanh, torch.round, functional.relu6]
        binary = [torch.maximum, torch.fmin, torch.div, torch.atan2, torch.clamp, torch.pow]
        pooled = functional.max_pool1d(x[None], 2, 1), x.sort()[0], x.topk(3)[0], x.max(0), x**0.5
        return [f(x) for f in unary], [f(pairs, x) for f in binary], pooled

    check(function, [x, pairs])


def test_an_operator_that_is_missing_runs_in_pytorch():
    check(lambda x: (torch.lgamma(x.exp()) + x).t(), [torch.randn(3, 4)])
    found = report()
    assert (found.models, found.compiled.total()) == (2, 2)
    assert "1 × aten.lgamma.default: Tenweld does not have this operator" in str(found)


def test_complex_numbers_and_sizes_from_data():
    def function(x):
        kept = x[x > 0] * 2
        return torch.fft.irfft(torch.fft.rfft(x + 1) * 2).relu(), kept.exp().sum()

    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        check(function, [torch.randn(3, 8)], [-torch.rand(3, 8)])
    assert report().compiled["aten.exp.default"] == 1
    assert "the type torch.complex64 is not supported" in str(report())


def test_a_branch_on_data():
    def function(x):
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, [x * 2]) + 1

    check(function, [torch.rand(4)], [-torch.rand(4)])


def test_random_numbers_are_those_of_eager_mode():
    def function(x):
        return functional.dropout(x.exp(), 0.5) + torch.rand_like(x)

    x, results = torch.randn(50), []
    for each in function, compiled(function):
        torch.manual_seed(1)
        results.append(each(x))
    assert_close(*results)


def test_autocast():
    net, x = Attention(), torch.randn(2, 9, 32)
    with torch.no_grad(), torch.autocast(x.device.type, torch.bfloat16):
        assert_close(compiled(net)(x), net(x), atol=0.03)
    assert_all_compiled()


@pytest.mark.parametrize(
    ("function", "bad", "message"),
    [
        (lambda x, n: functional.embedding(n, x), 4, "take at .*index 4"),
        (lambda x, n: functional.embedding(n, x), -1, "must not be negative"),
        (lambda x, n: x.gather(0, n[None]), -1, "must not be negative"),
        (lambda x, n: x.long() // n, 0, "must not be divided by 0"),
    ],
)
def test_what_pytorch_refuses_fails(function, bad, message):
    fast, x = compiled(function), torch.randn(4, 1)
    with pytest.raises(tenweld.InputError, match=message):
        fast(x, torch.tensor([bad]))
        # A GPU's error comes with the next call.
        x.cpu()
        fast(x, torch.tensor([1]))


def test_options():
    x = torch.randn(40, 40)
    narrow = compiled(torch.mm, options={"precision": "bf16"})(x, x)
    assert 1e-4 < (narrow - x @ x).norm() / narrow.norm() < 1e-2
    with pytest.raises(Exception, match="only option is \"precision\", not 'freeze'"):
        compiled(torch.sin, options={"freeze": True})(x)


def test_threads_call_at_once():
    fast, x = compiled(lambda x: (x @ x).tanh()), torch.randn(200, 200)
    expected, results = fast(x), []
    threads = [threading.Thread(target=lambda: results.append(fast(x))) for _ in range(4)]
    for step in threading.Thread.start, threading.Thread.join:
        list(map(step, threads))
    assert [torch.equal(each, expected) for each in results] == [True] * 4


@pytest.mark.devices("cpu")
def test_it_runs_on_the_threads_of_pytorch():
    compiled(lambda x: (x @ x).tanh())(torch.randn(300, 300))
    names = [each.read_text() for each in Path("/proc/self/task").glob("*/comm")]
    assert "tenweld\n" not in names


@pytest.mark.devices("cuda")
def test_it_runs_in_the_callers_stream():
    fast, x = compiled(lambda x: x * 2), torch.zeros(1 << 20)
    fast(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        assert fast(x.add_(1)).sum().item() == 2 << 20
