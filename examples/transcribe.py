"""Transcribes a .wav file with Whisper, half a minute at a time.

It needs the packages `transformers` and `scipy`. The first command makes the model's folder:

    optimum-cli export onnx --model openai/whisper-tiny whisper
    python examples/transcribe.py whisper hello.wav
"""

import argparse

import numpy as np
from scipy.io import wavfile
from scipy.signal import resample_poly
from transformers import WhisperProcessor

import tenweld

RATE, WINDOW = 16_000, 30 * 16_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", help="it has the encoder and the decoder")
    parser.add_argument("recording")
    parser.add_argument("--processor", help="a folder or a model's name, if not the same folder")
    parser.add_argument("--language", default="en")
    args = parser.parse_args()

    rate, stored = wavfile.read(args.recording)
    samples = stored.astype(np.float32).reshape(len(stored), -1).mean(axis=1)
    samples -= samples.mean()
    samples = resample_poly(samples / (np.abs(samples).max() or 1), RATE, rate)

    processor = WhisperProcessor.from_pretrained(args.processor or args.folder)
    marks = ["startoftranscript", args.language, "transcribe", "notimestamps"]
    prompt = processor.tokenizer.convert_tokens_to_ids([f"<|{mark}|>" for mark in marks])
    if processor.tokenizer.unk_token_id in prompt:
        parser.error(f"the model has no language {args.language!r}; give a code such as en")
    generator = tenweld.Generator(args.folder)
    for start in range(0, len(samples), WINDOW):
        features = processor(
            samples[start : start + WINDOW], sampling_rate=RATE, return_tensors="np"
        )
        inputs = {"input_features": features["input_features"]}
        tokens = generator.generate(prompt, max_new_tokens=224, encoder_inputs=inputs)
        print(processor.decode(list(tokens)).strip())


if __name__ == "__main__":
    main()
