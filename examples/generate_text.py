"""Continues a text with GPT-2, keeping the KV cache inside a context.

    python examples/generate_text.py "The lighthouse keeper" [--tokens 40] [--temperature 0.8]

The first run exports the model, which installs PyTorch into an environment of its own.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

import supple

sys.path.append(str(Path(__file__).resolve().parents[1]))  # tools.models exports the model.
from tools import models

END_OF_TEXT = 50256
LONGEST_TEXT = 1024  # tokens


def generate(model: supple.Model, prompt: list[int], count: int, temperature: float) -> Iterator[int]:
    """Up to `count` tokens that follow the prompt."""
    random = np.random.default_rng()
    empty = np.zeros((1, 12, 0, 64), dtype=np.float32)  # batch, heads, tokens, head size
    cache = {each.name: empty for each in model.inputs if each.name.startswith("past_key_values.")}
    new_tokens, length = prompt, len(prompt)
    # Each run appends to the cache in place, so only the empty one is ever fed.
    with model.context(carry={"present.*": "past_key_values.*"}) as context:
        for _ in range(count):
            feeds = {
                "input_ids": np.array([new_tokens], dtype=np.int64),
                "attention_mask": np.ones((1, length), dtype=np.int64),
                "position_ids": np.arange(length - len(new_tokens), length, dtype=np.int64)[np.newaxis],
            }
            logits = context.run(feeds | cache)["logits"][0, -1]
            # The largest logit after Gumbel noise is a draw from the softmax at that temperature.
            token = int(np.argmax(logits + temperature * random.gumbel(size=len(logits))))
            if token == END_OF_TEXT:
                return
            yield token
            new_tokens, length, cache = [token], length + 1, {}


def main() -> None:
    parser = argparse.ArgumentParser(description="Continues a text with GPT-2.")
    parser.add_argument("prompt", nargs="?", default="The lighthouse keeper")
    parser.add_argument("--tokens", type=int, default=40, help="how many to generate")
    parser.add_argument("--temperature", type=float, default=0.8, help="0 always takes the likeliest token")
    arguments = parser.parse_args()

    tokenizer = Tokenizer.from_file(models.path("gpt2", "tokenizer.json")).compile()
    prompt = tokenizer.encode(arguments.prompt).ids or [END_OF_TEXT]
    if len(prompt) + arguments.tokens > LONGEST_TEXT:
        parser.error(f"{len(prompt)} + {arguments.tokens} tokens is more than GPT-2's {LONGEST_TEXT}")

    model = supple.load(models.path("gpt2"))
    print(arguments.prompt, end="", flush=True)
    text = tokenizer.decode_stream(prompt)
    for token in generate(model, prompt, arguments.tokens, arguments.temperature):
        print(text.step(token) or "", end="", flush=True)  # One character may span several tokens.
    print()


if __name__ == "__main__":
    main()
