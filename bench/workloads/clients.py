"""Libraries that import `onnxruntime` themselves, called as their manuals show.

Each row's function takes a thread count, loads the library, and returns a call that gives arrays.
"""

import functools
import importlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download

from bench import Call
from bench.workloads.pictures import opened
from bench.workloads.sources import Packages, Published
from bench.workloads.texts import SENTENCES

PACKAGES = Packages("clients")
MINILM = "Xenova/all-MiniLM-L6-v2"
TOKENIZER_FILES = [
    "config.json",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
]
VOICE = Published("rhasspy/piper-voices", "en_US-ljspeech-medium.onnx", "en/en_US/ljspeech/medium")


def library(name: str) -> Any:
    folder = str(PACKAGES.folder())
    if folder not in sys.path:
        sys.path.insert(0, folder)
    return importlib.import_module(name)


def fastembed(texts: list[str], threads: int) -> Call:
    for name in TOKENIZER_FILES:
        hf_hub_download(MINILM, name)
    folder = Published(MINILM).file().parents[1]
    described = library("fastembed.common.model_description")
    embedding = library("fastembed").TextEmbedding
    if all(model["model"] != MINILM for model in embedding.list_supported_models()):
        embedding.add_custom_model(
            MINILM,
            pooling=described.PoolingType.MEAN,
            normalization=True,
            sources=described.ModelSource(hf=MINILM),
            dim=384,
        )
    model = embedding(MINILM, specific_model_path=str(folder), threads=threads, cuda=False)
    return lambda: [np.stack(list(model.embed(texts)))]


def piper(text: str, threads: int) -> Call:
    """Piper has no option for threads. Without noise, its speech is repeatable."""
    package = library("piper")
    config = Path(hf_hub_download(VOICE.repository, f"{VOICE.folder}/{VOICE.file_name}.json"))
    voice = package.PiperVoice.load(VOICE.file(), config)
    steady = package.SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0)
    return lambda: [chunk.audio_float_array for chunk in voice.synthesize(text, steady)]


def rapidocr(picture: Callable[[], Any], threads: int) -> Call:
    """It gives the boxes, their scores, and the characters of the text that was read."""
    options = {
        "EngineConfig.onnxruntime.intra_op_num_threads": threads,
        "Global.log_level": "error",
    }
    engine, pixels = library("rapidocr").RapidOCR(params=options), np.asarray(picture())

    def read() -> list[Any]:
        result = engine(pixels)
        characters = [ord(each) for each in "\n".join(result.txts)]
        return [result.boxes, np.array(result.scores), np.array(characters)]

    return read


def printed_page() -> Any:
    from PIL import Image, ImageDraw, ImageFont

    page = Image.new("RGB", (1000, 700), "white")
    lines = "\n".join(sentence[:70] for sentence in SENTENCES[:14])
    ImageDraw.Draw(page).text((30, 30), lines, "black", ImageFont.load_default(26), spacing=20)
    return page


ROWS: dict[str, Callable[[int], Call]] = {
    "fastembed-query": functools.partial(fastembed, SENTENCES[1:2]),
    "fastembed-documents": functools.partial(fastembed, SENTENCES),
    "piper-sentence": functools.partial(piper, SENTENCES[2]),
    "piper-paragraph": functools.partial(piper, " ".join(SENTENCES[:5])),
    "rapidocr-scan": functools.partial(rapidocr, functools.partial(opened, "page.png")),
    "rapidocr-page": functools.partial(rapidocr, printed_page),
}


def load(row: str, threads: int, with_tenweld: bool) -> Call:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    importlib.import_module("onnxruntime").disable_telemetry_events()
    if with_tenweld:
        import tenweld

        tenweld.replace_onnxruntime()
    return ROWS[row](threads)
