"""Ranks sentences by how near they are in meaning to a question, with all-MiniLM-L6-v2.

python examples/semantic_search.py "How do I make bread?" [--documents one_per_line.txt]
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import CompiledTokenizer, Padding, Tokenizer, Truncation

import supple

sys.path.append(str(Path(__file__).resolve().parents[1]))  # tools.models downloads the model.
from tools import models

DOCUMENTS = [
    "Knead the dough, let it rise for an hour, and bake it in a hot oven.",
    "The central bank raised interest rates to slow inflation.",
    "Jupiter is the largest planet that orbits the Sun.",
    "Puppies need a walk and a meal several times a day.",
    "A hash table finds a key in constant time on average.",
    "The night train to Vienna leaves from platform nine.",
]
BATCH = 32


def embed(model: supple.Model, tokenizer: CompiledTokenizer, texts: list[str]) -> NDArray[np.float32]:
    """A unit vector for each text. Every call may have a new shape: nothing is compiled for it."""
    encodings = tokenizer.encode_batch(texts, padding=Padding(), truncation=Truncation(256))
    ids = np.array([encoding.ids for encoding in encodings], dtype=np.int64)
    mask = np.array([encoding.attention_mask for encoding in encodings], dtype=np.int64)
    outputs = model.run({"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)})
    vectors: NDArray[np.float32] = outputs["last_hidden_state"].sum(axis=1, where=mask[..., np.newaxis] == 1)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors


def main() -> None:
    parser = argparse.ArgumentParser(description="Finds the sentences nearest in meaning to a question.")
    parser.add_argument("question", nargs="?", default="How do I make bread?")
    parser.add_argument("--documents", type=Path, help="a text file with one document on each line")
    arguments = parser.parse_args()

    documents = DOCUMENTS
    if arguments.documents:
        try:
            lines = arguments.documents.read_text(encoding="utf-8-sig").splitlines()
        except (OSError, UnicodeError) as error:
            parser.error(f"cannot read {arguments.documents} as UTF-8 text: {error}")
        documents = [line.strip() for line in lines if line.strip()]
        if not documents:
            parser.error(f"{arguments.documents} holds no text")

    model = supple.load(models.path("minilm"))
    tokenizer = Tokenizer.from_file(models.path("minilm", "tokenizer.json")).compile()

    batches = [documents[start : start + BATCH] for start in range(0, len(documents), BATCH)]
    index = np.concatenate([embed(model, tokenizer, batch) for batch in batches])
    scores = index @ embed(model, tokenizer, [arguments.question])[0]
    for best in np.argsort(-scores)[:3]:
        print(f"{scores[best]:5.2f}  {documents[best]}")


if __name__ == "__main__":
    main()
