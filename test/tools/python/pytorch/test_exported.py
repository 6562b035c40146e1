"""Programs of torch.export, as sources of `tenweld.compile`."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn
from torch.export import Dim, export

import tenweld


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(50, 16)
        self.layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
        self.register_buffer("scale", torch.rand(16), persistent=False)

    def forward(self, ids, *, shift):
        hidden = self.layer(self.embed(ids)) * self.scale + shift
        return {"hidden": hidden, "best": (hidden.argmax(-1), None)}


class Function(nn.Module):
    def __init__(self, forward):
        super().__init__()
        self.forward = forward


def test_a_saved_program_runs_at_other_sizes(tmp_path):
    net = Tagger().eval()
    sizes = {"ids": {0: Dim("batch"), 1: Dim("length", max=64)}, "shift": None}
    example = (torch.ones(2, 5, dtype=torch.long),), {"shift": torch.zeros(16)}
    torch.export.save(export(net, *example, dynamic_shapes=sizes), tmp_path / "net.pt2")
    tenweld.compile(torch.export.load(tmp_path / "net.pt2"), threads=1).save(tmp_path / "net.twm")

    model = tenweld.load(tmp_path / "net.twm", threads=1)
    assert [(x.name, x.shape) for x in model.inputs] == [
        ("ids", ("ids_0", "ids_1")),
        ("shift", (16,)),
    ]
    for shape in (1, 1), (3, 64):
        ids, shift = torch.randint(50, shape), torch.randn(16)
        found, expected = model.run({"ids": ids, "shift": shift}), net(ids, shift=shift)
        assert list(found) == ["hidden", "best_0"]
        assert_allclose(found["hidden"], expected["hidden"].detach(), atol=1e-5)
        assert_allclose(found["best_0"], expected["best"][0])
    with pytest.raises(tenweld.InputError, match="needs ids_1 to be at most 64"):
        model.run({"ids": np.ones((1, 65), np.int64), "shift": shift})


def test_derived_sizes_are_checked():
    n = Dim("n")
    function = Function(lambda x, y: x[::2] + y[1:])
    program = export(function, (torch.ones(8), torch.ones(5)), dynamic_shapes=[[2 * n], [n + 1]])
    model = tenweld.compile(program, threads=1)
    assert model.run({"x": np.arange(6.0), "y": np.ones(4)})["output"].tolist() == [1, 3, 5]
    for lengths in (7, 4), (6, 5), (6, 3):
        with pytest.raises(tenweld.InputError):
            model.run(dict(zip("xy", map(np.ones, lengths), strict=True)))


def test_the_guards_of_a_branch_are_checked(tmp_path):
    function = Function(lambda x, y: x * 2 if x.shape[0] % 2 == 0 and len(y) > 0 else x * 3)
    example = torch.ones(4), {"a": torch.ones(1)}
    program = export(function, example, dynamic_shapes=[[Dim.AUTO], {"a": None}])
    torch.export.save(program, tmp_path / "f.pt2")
    model = tenweld.compile(torch.export.load(tmp_path / "f.pt2"), threads=1)
    assert model.run({"x": np.ones(6), "y_a": [0]})["output"].tolist() == [2] * 6
    with pytest.raises(tenweld.InputError, match=r"needs .*size\(\)\[0\] % 2"):
        model.run({"x": np.ones(5), "y_a": [0]})


def test_numbers_and_assertions():
    def forward(x, ids, n):
        scaled = x * x.shape[-1] ** -0.5 * (x.shape[-1] > 4) + n + ids[0].item()
        return nn.functional.interpolate(scaled, 7), nn.functional.one_hot(ids, 3)

    sizes = [{2: Dim.AUTO}, None, Dim.DYNAMIC]
    example = torch.ones(1, 2, 5), torch.tensor([1, 2]), 3
    model = tenweld.compile(export(Function(forward), example, dynamic_shapes=sizes), threads=1)
    x, ids = torch.randn(1, 2, 9), torch.tensor([2, 0])
    found = model.run({"x": x, "ids": ids, "n": 11})
    for actual, expected in zip(found.values(), forward(x, ids, 11), strict=True):
        assert_allclose(actual, expected, atol=1e-5)
    with pytest.raises(tenweld.InputError, match="smaller than num_classes"):
        model.run({"x": x, "ids": [3, 0], "n": 11})


def test_a_buffer_that_changes_is_an_input_and_an_output():
    class Total(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(2))

        def forward(self, x):
            return self.total.add_(x) * 2

    graph = tenweld.Graph.load(export(Total(), (torch.ones(2),)))
    found = tenweld.compile(graph, threads=1).run({"total": [1, 2], "x": [3, 4]})
    assert {name: x.tolist() for name, x in found.items()} == {
        "next_total": [4, 6],
        "output": [8, 12],
    }


def test_a_missing_operator_is_named():
    program = export(Function(lambda x: x.lgamma()), (torch.ones(2),))
    with pytest.raises(tenweld.ModelError, match=r'node "lgamma" \(aten.lgamma.default\)'):
        tenweld.compile(program)
