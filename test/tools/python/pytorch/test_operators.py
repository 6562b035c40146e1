"""Each operator that the back end takes, on PyTorch's own samples of it (OpInfo).

A few samples of each type are run, or with --all-cases all of them.
"""

import opinfo
import pytest
import torch

import tenweld.torch
from tenweld._torch.lowering import Lowering
from tenweld._torch.operators import LOWERINGS, lowering_of

NN = "nn.functional."
# The OpInfo that leads to an operator, where its name is another.
SOURCES = {
    "__lshift__": None,
    "__rshift__": None,
    "_adaptive_avg_pool2d": f"{NN}adaptive_avg_pool2d",
    "_adaptive_avg_pool3d": f"{NN}adaptive_avg_pool3d",
    "_log_softmax": "log_softmax",
    "_native_batch_norm_legit_no_training": f"{NN}batch_norm",
    "_scaled_dot_product_flash_attention_for_cpu": f"{NN}scaled_dot_product_attention",
    "_softmax": "softmax",
    "_to_copy": "int",
    "alias": "alias_copy",
    "attention": f"{NN}scaled_dot_product_attention",
    "convert_element_type": f"{NN}interpolate.linear",
    "convolution": [f"{NN}{kind}{rank}d" for kind in ("conv", "conv_transpose") for rank in "123"],
    "copy": None,
    "copy_": None,
    "div": ["div.no_rounding_mode", "div.floor_rounding", "div.trunc_rounding"],
    "empty": None,
    "empty_permuted": None,
    "empty_strided": None,
    "fma": None,
    "grid_sampler_2d": f"{NN}grid_sample",
    "index": "__getitem__",
    "lift_fresh_copy": None,
    "max.default": "max.reduction_no_dim",
    "max.dim": "max.reduction_with_dim",
    "max_pool2d_with_indices": f"{NN}max_pool2d",
    "max_pool3d_with_indices": f"{NN}max_pool3d",
    "min.default": "min.reduction_no_dim",
    "min.dim": "min.reduction_with_dim",
    "native_group_norm": f"{NN}group_norm",
    "round": ["round", "round.decimals_3", "round.decimals_neg_3"],
    "scatter_reduce": [f"scatter_reduce.{x}" for x in ("sum", "prod", "mean", "amin", "amax")],
    "sort.stable": "argsort",
    "squeeze": "squeeze.multiple",
    "true_divide": None,
}
# Only a GPU's graphs have these. test_models.py runs them, and those without an OpInfo above.
ON_GPUS = {
    "_scaled_dot_product_cudnn_attention",
    "_scaled_dot_product_efficient_attention",
    "_scaled_dot_product_flash_attention",
}
# Ties come in any order, and PyTorch's own kernel rounds the coordinates to 16 bits.
ONLY_IN_F32 = {"topk", f"{NN}grid_sample"}
# Other samples of the same OpInfos lead to these.
MISSING = {"aten.embedding_renorm.default", "aten.grid_sampler_3d.default"}
# Its samples' operands are inputs, which PyTorch must view itself.
LEFT_TO_PYTORCH = {"as_strided"}


def cases():
    for key in LOWERINGS:
        overload = key.partition("::")[2]
        name = overload.partition(".")[0]
        forward = name.removesuffix("_backward")
        default = forward if forward in opinfo.OPINFOS else NN + forward
        sources = SOURCES.get(overload, SOURCES.get(forward, default))
        if sources and name not in ON_GPUS | LEFT_TO_PYTORCH:
            for source in [sources] if isinstance(sources, str) else sources:
                yield pytest.param(key, source, name != forward, id=f"{overload}-{source}")


@pytest.fixture
def lowered(monkeypatch):
    """The lowerings that have been used."""
    used, lower = set(), Lowering.lower

    def spy(self, node):
        value = lower(self, node)
        used.add(lowering_of(node.target))
        return value

    monkeypatch.setattr(Lowering, "lower", spy)
    return used


@pytest.mark.devices("cpu", "cuda")
@pytest.mark.parametrize(("key", "source", "gradient"), list(cases()))
def test_agrees_with_pytorch(key, source, gradient, device, lowered, pytestconfig):
    info, place = opinfo.OPINFOS[source], torch.device(device.name)
    supported = info.supported_dtypes(place.type)
    main = torch.float32 if torch.float32 in supported else torch.int64
    others = [] if gradient or source in ONLY_IN_F32 else [torch.bfloat16, torch.int64, torch.bool]
    is_all = pytestconfig.getoption("all_cases")

    def samples(dtype, count):
        return opinfo.samples_of(info, dtype, place, None if is_all else count, gradient=gradient)

    opinfo.check(
        info,
        samples(main, 3 if "conv" in source else 6),
        gradient=gradient,
        dynamic=key.startswith("prims"),
    )
    assert LOWERINGS[key] in lowered or place.type == "cuda"
    assert {name for name, _ in tenweld.torch.report().in_pytorch} <= MISSING

    torch.compiler.reset()
    opinfo.check(info, [x for dtype in others if dtype in supported for x in samples(dtype, 1)])
    if is_all or not (gradient or "3d" in source):
        torch.compiler.reset()
        opinfo.check(info, samples(main, 1)[-2:], gradient=gradient, dynamic=True)
