"""ONNX Runtime's quantisation tools, called as its documentation shows.

As a script, it takes the file to write, an f32 file and a form, and calibrates on pictures.
"""

import functools
import logging
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import onnx

from bench import Arrays
from bench.workloads import pictures

# The inputs that a static form is calibrated on. The other forms do not call this.
Samples = Callable[[], Iterable[Arrays]]
CROPS_FOR_CALIBRATION = 2


def dynamic(source: Path, output: Path, samples: Samples) -> None:
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(source, output)


def static(source: Path, output: Path, samples: Samples, *, layout: str) -> None:
    from onnxruntime.quantization import (
        CalibrationDataReader,
        QuantFormat,
        QuantType,
        quantize_static,
    )

    class Reader(CalibrationDataReader):  # type: ignore[misc]
        remaining = iter(samples())

        def get_next(self) -> Arrays | None:
            return next(self.remaining, None)

    # The tool advises against QOperator with signed activations on x86, where it is slow.
    activations = QuantType.QUInt8 if layout == "QOperator" else QuantType.QInt8
    quantize_static(
        source,
        output,
        Reader(),
        quant_format=QuantFormat[layout],
        per_channel=True,
        activation_type=activations,
    )


def blocked(
    source: Path, output: Path, samples: Samples, *, layout: str = "QOperator", **options: Any
) -> None:
    from onnxruntime.quantization import QuantFormat
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    # A block of 32 is the default of the tool's command line.
    options = {"block_size": 32, "quant_format": QuantFormat[layout], **options}
    quantizer = MatMulNBitsQuantizer(onnx.load(source), **options)
    quantizer.process()
    quantizer.model.save_model_to_file(str(output))


FORMS: dict[str, Callable[[Path, Path, Samples], None]] = {
    "dynamic": dynamic,
    "qdq": functools.partial(static, layout="QDQ"),
    "qoperator": functools.partial(static, layout="QOperator"),
    "nbits": blocked,
    "nbits-level4": functools.partial(blocked, accuracy_level=4),
    "nbits8": functools.partial(blocked, bits=8),
    "int4-qdq": functools.partial(blocked, layout="QDQ"),
}


def quantize(source: Path, output: Path, form: str, samples: Samples) -> None:
    logging.disable(logging.WARNING)
    FORMS[form](source, output, samples)


def calibration_pictures() -> list[Arrays]:
    return [
        {"pixel_values": crop}
        for crop in pictures.crops(pictures.CALIBRATION, CROPS_FOR_CALIBRATION)
    ]


if __name__ == "__main__":
    quantize(Path(sys.argv[2]), Path(sys.argv[1]), sys.argv[3], calibration_pictures)
