"""Runs PyTorch's own samples of an operator through the back end, beside eager PyTorch."""

import copy
import functools

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_map, tree_map_only

from tenweld.torch import backend

OPINFOS = {info.full_name: info for info in op_db}
# What the result may differ by from the same computation in f64, relative to its largest element.
TOLERANCES = {torch.float64: 1e-9, torch.float32: 2e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}


def samples_of(info, dtype, device, count=None, *, gradient=False):
    """All of them, or `count` that are spread evenly and include the last."""
    samples = info.sample_inputs(device, dtype, requires_grad=gradient)
    listed = [each for each in samples if not each.kwargs.get("dropout_p")]
    if count is None or count >= len(listed):
        return listed
    return [listed[(at + 1) * len(listed) // count - 1] for at in range(count)]


def outputs_of(function, calls, gradient):
    """The results of `function(calls)`, and then the gradients of a weighted sum of them."""
    calls = [copy.deepcopy(x.detach()).requires_grad_(x.requires_grad) for x in calls]
    results = function(calls)
    if not gradient:
        return results
    outputs, inputs = (
        [x for x in tree_flatten(tree)[0] if isinstance(x, torch.Tensor) and x.requires_grad]
        for tree in (results, calls)
    )
    weights = [torch.arange(x.numel()).cos().reshape(x.shape).to(x) for x in outputs]
    found = torch.autograd.grad(outputs, inputs, weights, materialize_grads=True) if outputs else []
    return results, found


def compare(actual, expected):
    if not isinstance(expected, torch.Tensor) or not expected.is_floating_point():
        torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
        return
    finite = expected.detach().double().nan_to_num(0, 0, 0)
    tolerance = TOLERANCES[expected.dtype]
    scale = max(finite.abs().max().item() if finite.numel() else 0, 1)
    # One huge element, as from a division or a power, must not excuse the others.
    atol = tolerance * min(scale, 100)
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=atol, equal_nan=True)


def check(info, samples, *, gradient=False, dynamic=False):
    """All samples go into one graph. Each result is copied, so that Tenweld computes views too."""

    @torch.compiler.allow_in_graph
    def run(tensors):
        rest = iter(tensors)
        given = tree_map_only(torch.Tensor, lambda _: next(rest), calls)
        results = [info.op(*args, **kwargs) for args, kwargs in given]
        return [x.clone() for x in tree_flatten(results)[0] if isinstance(x, torch.Tensor)]

    calls = [((each.input, *each.args), each.kwargs) for each in samples]
    tensors = [x for x in tree_flatten(calls)[0] if isinstance(x, torch.Tensor)]
    compiled = torch.compile(lambda x: run(x), backend=backend, fullgraph=True, dynamic=dynamic)
    actual, expected = map(
        functools.partial(outputs_of, calls=tensors, gradient=gradient), (compiled, run)
    )
    tree_map(compare, actual, expected)
