"""The models in examples/, and the scripts there that run a user's model."""

import json
import subprocess
import sys
import wave
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from PIL import Image

import tenweld

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def test_encoder_agrees_with_onnx_runtime():
    path = EXAMPLES / "encoder.onnx"
    inputs = {"x": np.random.default_rng(0).standard_normal((2, 37, 48), np.float32)}
    (expected,) = onnxruntime.InferenceSession(path).run(None, inputs)
    np.testing.assert_allclose(tenweld.compile(path).run(inputs)["y"], expected, atol=1e-5)


def test_rms_norm_is_one_kernel_that_writes_both_outputs():
    x, residual = np.random.default_rng(0).standard_normal((2, 5, 64), np.float32)
    inputs = {"x": x, "residual": residual}
    model = tenweld.compile(EXAMPLES / "rms_norm.mlir")
    outputs = model.run(inputs)

    total = x + residual
    np.testing.assert_array_equal(outputs["sum"], total)
    rms = np.sqrt(np.mean(total**2, axis=1, keepdims=True) + 1e-5)
    np.testing.assert_allclose(outputs["normed"], total / rms, rtol=1e-5)
    assert len(model.profile(inputs).launches) == 1


def run_example(name, *arguments):
    command = [sys.executable, EXAMPLES / name, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def save(text, path):
    onnx.save(onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> {text}'), path)


def test_speak_writes_what_the_voice_gives(tmp_path):
    # This voice holds each symbol's number for as many samples as that number says.
    voice = tmp_path / "voice.onnx"
    save(
        """g (int64[1, n] input, int64[1] input_lengths, float[3] scales) => (output)
        <int64 zero = {0}, int64 one = {1}, int64[1] last = {1}, float quarter = {0.25}> {
            total = ReduceSum<keepdims = 0>(input)  ends = CumSum(input, one)
            times = Range(zero, total, one)  column = Unsqueeze(times, last)
            is_over = LessOrEqual(ends, column)  over = Cast<to = 7>(is_over)
            symbol = ReduceSum<keepdims = 0>(over, last)  held = Gather<axis = 1>(input, symbol)
            real = Cast<to = 1>(held)  output = Mul(real, quarter) }""",
        voice,
    )
    config = {
        "espeak": {"voice": "en-us"},
        "audio": {"sample_rate": 8000},
        "inference": {"noise_scale": 0, "length_scale": 1, "noise_w": 0},
        "phoneme_id_map": {"^": [1], "_": [0], "$": [1], ".": [0], "m": [2], "i": [3]},
    }
    Path(f"{voice}.json").write_text(json.dumps(config))
    run_example("speak.py", "Me!", tmp_path / "me.wav", "--voice", voice)

    with wave.open(str(tmp_path / "me.wav")) as file:
        assert file.getframerate() == 8000
        samples = np.frombuffer(file.readframes(100), "<i2")
    np.testing.assert_array_equal(np.round(samples / 8192), [1, 2, 2, 3, 3, 3, 1])


def test_detect_draws_each_box(tmp_path):
    # This detector puts a square at each red pixel.
    save(
        """g (float[3, h, w] image) => (boxes, scores, labels)
        <int64 red = {0}, int64[4] xyxy = {1, 0, 1, 0}, float[4] size = {0, 0, 90, 40}> {
            plane = Gather(image, red)  found = NonZero(plane)  places = Transpose(found)
            scores = GatherND(plane, places)  labels = Cast<to = 7>(scores)
            corner = Gather<axis = 1>(places, xyxy)  real = Cast<to = 1>(corner)
            boxes = Add(real, size) }""",
        tmp_path / "detector.onnx",
    )
    pixels = np.zeros((150, 200, 3), np.uint8)
    pixels[10, 20, 0], pixels[100, 30, 0] = 255, 50
    Image.fromarray(pixels).save(tmp_path / "in.png")
    files = (tmp_path / name for name in ("detector.onnx", "in.png", "out.png"))
    assert run_example("detect.py", *files) == "class 1: 100% at [20.0, 10.0, 110.0, 50.0]\n"

    rows, columns = np.nonzero(np.asarray(Image.open(tmp_path / "out.png"))[..., 1])
    assert (columns.min(), rows.min(), columns.max(), rows.max()) == (20, 10, 110, 50)
