"""Whole encoders as their exporters wrote them, checked against ONNX Runtime.

MiniLM is the published file, from PyTorch's TorchScript exporter. The tiny BERT comes from the
current exporter, through bench/workloads/exports/bert.py, and keeps its weights in a second file.
"""

import dataclasses
import itertools
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download

import tenweld
from bench.workloads.tokens import CHECKED_SHAPES, TOLERANCE, padded_batch
from installed import require

MINILM = "Xenova/all-MiniLM-L6-v2"

# Query, key, value, scores, context, output, and the two of the feed-forward network.
PRODUCTS_IN_A_LAYER = 8
ARITHMETIC = {
    *("MatMul", "Add", "Sub", "Mul", "Div", "Pow", "Sqrt", "Erf", "Gelu"),
    *("ReduceMean", "Softmax", "LayerNormalization"),
}


@dataclasses.dataclass
class Encoder:
    path: Path
    layers: int
    vocabulary: int
    # Names in the file: of the length, and of the node that looks tokens up.
    length_name: str
    lookup_node: str

    def __post_init__(self):
        self.model = tenweld.compile(self.path, threads=2)
        self.session = onnxruntime.InferenceSession(self.path)

    def inputs(self, batch, length):
        return padded_batch(batch, length, self.vocabulary)

    def assert_agrees(self, inputs, outputs):
        assert list(outputs) == [output.name for output in self.session.get_outputs()]
        for actual, expected in zip(outputs.values(), self.session.run(None, inputs), strict=True):
            np.testing.assert_allclose(
                actual, expected, rtol=0, atol=TOLERANCE, equal_nan=False, strict=True
            )


@pytest.fixture(scope="module")
def tiny_bert():
    path = Path(__file__).parent / "Inputs" / "tiny-bert.onnx"
    return Encoder(path, 2, 100, "length", "node_embedding")


@pytest.fixture(scope="module", params=["minilm", "tiny-bert"])
def encoder(request):
    if request.param == "tiny-bert":
        return request.getfixturevalue("tiny_bert")
    try:
        path = Path(hf_hub_download(MINILM, "onnx/model.onnx"))
    except Exception as error:  # The hub's errors have no narrower base in common.
        require(False, f"{MINILM}, which could not be downloaded: {error}")
    return Encoder(path, 6, 30522, "sequence_length", "/embeddings/word_embeddings/Gather")


def assert_same_bits(actual, expected):
    assert list(actual) == list(expected)
    for name, value in expected.items():
        np.testing.assert_array_equal(
            actual[name].view(np.uint32), value.view(np.uint32), str(name)
        )


def test_agrees_at_every_shape_from_one_compilation(encoder):
    model = tenweld.compile(encoder.path)
    for batch, length in CHECKED_SHAPES:
        inputs = encoder.inputs(batch, length)
        encoder.assert_agrees(inputs, model.run(inputs))
    assert model.compilations == 1


def test_tiny_bert_on_each_device(tiny_bert, device):
    """In one test, because some drivers take long to compile it."""
    model = device.compile(tiny_bert.path)
    for batch, length in CHECKED_SHAPES:
        inputs = tiny_bert.inputs(batch, length)
        tiny_bert.assert_agrees(inputs, model.run(inputs))
    assert model.compilations == 1

    good, bad = tiny_bert.inputs(2, 17), tiny_bert.inputs(2, 17)
    before = model.run(good)
    bad["input_ids"][1, 16] = 100
    with pytest.raises(tenweld.InputError, match=r'"node_embedding".* index 100 is out of range'):
        model.run(bad)
    assert_same_bits(model.run(good), before)


def test_one_file_gives_a_c_program_the_bits_of_the_jit(encoder, runner, tmp_path):
    file, archs = tmp_path / "model.twm", "x86-64-v4,x86-64-v3,x86-64-v2"
    subprocess.run(["tenweld", "compile", encoder.path, "--arch", archs, "-o", file], check=True)
    calls = [encoder.inputs(*shape) for shape in [(1, 1), (2, 17), (3, 130), (1, 400)]]
    order = [spec.name for spec in encoder.model.inputs]
    outputs = runner.run(file, *([inputs[name] for name in order] for inputs in calls))
    expected = [value for inputs in calls for value in encoder.model.run(inputs).values()]
    assert_same_bits(dict(enumerate(outputs)), dict(enumerate(expected)))


def test_takes_the_longest_input(encoder):
    inputs = encoder.inputs(1, 512)
    encoder.assert_agrees(inputs, encoder.model.run(inputs))


def test_layer_is_at_most_eight_launches_and_none_only_moves_data(encoder):
    nodes = onnx.load(encoder.path, load_external_data=False).graph.node
    products = [node.name for node in nodes if node.op_type == "MatMul"]
    arithmetic = {node.name for node in nodes if node.op_type in ARITHMETIC}
    (last_node,) = (node.name for node in nodes if "last_hidden_state" in node.output)
    assert len(products) == encoder.layers * PRODUCTS_IN_A_LAYER
    launches = encoder.model.profile(encoder.inputs(2, 128)).launches

    def launches_with(names):
        return [index for index, launch in enumerate(launches) if set(names) & set(launch.nodes)]

    # Each layer runs from its first product up to the next layer's.
    bounds = [
        launches_with(products[first : first + PRODUCTS_IN_A_LAYER])[0]
        for first in range(0, len(products), PRODUCTS_IN_A_LAYER)
    ]
    bounds.append(launches_with([last_node])[-1] + 1)
    for start, end in itertools.pairwise(bounds):
        layer = launches[start:end]
        assert 1 <= len(layer) <= 8, [launch.nodes for launch in layer]
        assert [launch for launch in layer if not arithmetic & set(launch.nodes)] == []


def test_arena_grows_linearly_with_the_length(encoder):
    short, long = (encoder.model.profile(encoder.inputs(1, n)).arena_bytes for n in (128, 512))
    assert short < long <= 4 * short


@pytest.mark.parametrize("threads", [1, 5])
def test_gives_the_same_bits_at_any_thread_count(encoder, threads):
    model = tenweld.compile(encoder.path, threads=threads)
    assert (model.threads, encoder.model.threads) == (threads, 2)
    for batch, length in [(1, 17), (3, 130)]:
        inputs = encoder.inputs(batch, length)
        assert_same_bits(model.run(inputs), encoder.model.run(inputs))


class TestRefusals:
    @staticmethod
    def assert_refused(encoder, inputs, message):
        """Also checks that the model still works."""
        with pytest.raises(tenweld.InputError, match=message):
            encoder.model.run(inputs)
        good = encoder.inputs(2, 17)
        encoder.assert_agrees(good, encoder.model.run(good))

    def test_more_tokens_than_positions(self, encoder):
        message = f"{encoder.length_name} <= 512, but .*513"
        self.assert_refused(encoder, encoder.inputs(1, 513), message)

    @pytest.mark.parametrize("side", ["above", "below"])
    def test_token_out_of_range(self, encoder, side):
        inputs = encoder.inputs(2, 17)
        token = encoder.vocabulary if side == "above" else -encoder.vocabulary - 1
        inputs["input_ids"][1, 16] = token
        message = f'"{encoder.lookup_node}".* index {token} is out of range'
        self.assert_refused(encoder, inputs, message)

    def test_missing_input(self, encoder):
        inputs = encoder.inputs(2, 17)
        del inputs["attention_mask"]
        self.assert_refused(encoder, inputs, 'missing input "attention_mask"')

    def test_wrong_type(self, encoder):
        inputs = encoder.inputs(2, 17)
        inputs["input_ids"] = inputs["input_ids"].astype(np.float32)
        self.assert_refused(encoder, inputs, 'input "input_ids" must be int64, not float32')

    def test_wrong_rank(self, encoder):
        inputs = encoder.inputs(2, 17)
        inputs["input_ids"] = inputs["input_ids"][0]
        self.assert_refused(encoder, inputs, r'input "input_ids" has the wrong .*got i64\[17\]')

    def test_lengths_that_differ(self, encoder):
        inputs = encoder.inputs(2, 17)
        inputs["attention_mask"] = inputs["attention_mask"][:, :16]
        message = f'"{encoder.length_name}" is 17 in input "input_ids".* 16 in .*"attention_mask"'
        self.assert_refused(encoder, inputs, message)


class TestIrText:
    @staticmethod
    def run_through_text(encoder, inputs, folder, *options):
        """Returns the text, and the outputs of running it."""
        text = folder / "model.mlir"
        subprocess.run(["tenweld", "compile", encoder.path, *options, "-o", text], check=True)
        command = ["tenweld", "run", text, "--output-dir", folder]
        for name, value in inputs.items():
            np.save(folder / name, value)
            command += ["--input", f"{name}={folder / name}.npy"]
        subprocess.run(command, check=True)
        names = [output.name for output in encoder.model.outputs]
        return text.read_text(), {name: np.load(folder / f"{name}.npy") for name in names}

    @pytest.mark.parametrize("stage", ["graph", "kernels"])
    def test_runs_with_the_same_result(self, encoder, tmp_path, stage):
        inputs = encoder.inputs(3, 17)
        text, outputs = self.run_through_text(encoder, inputs, tmp_path, "--emit", stage)
        assert ("tw.launch" in text) == (stage == "kernels")
        assert len(text) < 1_000_000, "weights should be named by file and offset"
        assert_same_bits(outputs, encoder.model.run(inputs))

    # A schedule is only data, so this tests each level's tiles on whatever CPU is at hand.
    @pytest.mark.runs("the schedules of {arch}, as this processor's code")
    @pytest.mark.parametrize("arch", ["x86-64-v3", "x86-64-v4"])
    def test_schedules_for_another_cpu_run_here(self, encoder, tmp_path, arch):
        inputs = encoder.inputs(3, 83)
        options = ["--emit", "kernels", "--arch", arch]
        _, outputs = self.run_through_text(encoder, inputs, tmp_path, *options)
        encoder.assert_agrees(inputs, outputs)
