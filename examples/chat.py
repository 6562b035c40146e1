"""Chats in the terminal with SmolLM2, or another model whose turns are marked in ChatML.

It needs the package `tokenizers`. The first command makes the model's folder:

    python -m onnxruntime_genai.models.builder -m HuggingFaceTB/SmolLM2-135M-Instruct \\
        -o smollm2 -p int4 -e cpu
    python examples/chat.py smollm2
"""

import argparse
import sys
from pathlib import Path

from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import tenweld


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="it has the model and tokenizer.json")
    parser.add_argument("--temperature", type=float, default=0.3)
    parser.add_argument("--max-new-tokens", type=int, default=400)
    args = parser.parse_args()

    generator = tenweld.Generator(args.folder)
    tokenizer = Tokenizer.from_file(str(args.folder / "tokenizer.json"))
    start, end = (tokenizer.token_to_id(mark) for mark in ("<|im_start|>", "<|im_end|>"))
    # What the user types stays text, even if it looks like one of those marks.
    tokenizer.encode_special_tokens = True

    def encode(text: str) -> list[int]:
        return list(tokenizer.encode(text, add_special_tokens=False).ids)

    history: list[int] = []
    print("> ", end="", flush=True)
    for line in sys.stdin:
        history += [start, *encode(f"user\n{line.strip()}"), end, *encode("\n")]
        history += [start, *encode("assistant\n")]
        stream = DecodeStream(skip_special_tokens=True)
        reply = generator.generate(history, args.max_new_tokens, [end], args.temperature, top_k=50)
        for token in reply:
            history.append(token)
            print(stream.step(tokenizer, token) or "", end="", flush=True)
        history += [end, *encode("\n")]
        print("\n> ", end="", flush=True)


if __name__ == "__main__":
    main()
