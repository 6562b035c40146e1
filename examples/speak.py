"""Turns a sentence into a .wav file, with one of Piper's voices.

It needs the command `espeak-ng`, which spells the sentence in phonemes, and the package
`huggingface_hub`, unless `--voice` names a file.

    python examples/speak.py "Compilers can talk, too." hello.wav
"""

import argparse
import json
import subprocess
import unicodedata
import wave
from pathlib import Path
from typing import Any

import numpy as np

import tenweld

DEFAULT_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def download_voice() -> Path:
    from huggingface_hub import hf_hub_download

    hf_hub_download("rhasspy/piper-voices", f"{DEFAULT_VOICE}.json")
    return Path(hf_hub_download("rhasspy/piper-voices", DEFAULT_VOICE))


def phoneme_ids(sentence: str, config: Any) -> list[int]:
    command = ["espeak-ng", "-q", "--ipa", "--stdin", "-v", config["espeak"]["voice"]]
    clauses = subprocess.check_output(command, input=sentence, encoding="utf-8").splitlines()
    phonemes = unicodedata.normalize("NFD", ", ".join(filter(None, map(str.strip, clauses))))
    ids = config["phoneme_id_map"]
    # A voice expects "^" at the start, "$" at the end, and "_" between all symbols.
    symbols = "_".join(["^", *(each for each in phonemes if each in ids), ".", "$"])
    return [number for symbol in symbols for number in ids[symbol]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sentence")
    parser.add_argument("output", help="the .wav file to write")
    parser.add_argument("--voice", type=Path, help="an .onnx file, with its .onnx.json beside it")
    parser.add_argument("--seed", type=int, help="makes the voice's random variation repeat")
    args = parser.parse_args()

    voice = args.voice or download_voice()
    config = json.loads(Path(f"{voice}.json").read_bytes())
    ids = phoneme_ids(args.sentence, config)
    scales = [config["inference"][key] for key in ("noise_scale", "length_scale", "noise_w")]
    model = tenweld.compile(voice, seed=args.seed)
    # The model decides how long the speech is.
    samples = model.run({"input": [ids], "input_lengths": [len(ids)], "scales": scales})["output"]

    rate = config["audio"]["sample_rate"]
    with wave.open(args.output, "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes((np.clip(samples, -1, 1) * 32767).astype("<i2").tobytes())
    print(f"{args.output}: {samples.size / rate:.1f} seconds")


if __name__ == "__main__":
    main()
