"""Real inputs for the models of tools/models.py, shared by the tests and the benchmarks."""

import re
import wave
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import groupby, zip_longest
from pathlib import Path
from pydoc_data.topics import topics
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tools import models

if TYPE_CHECKING:
    from tokenizers import CompiledTokenizer

Array = NDArray[Any]
Feeds = dict[str, Array]

SPEECH = Path(__file__).resolve().parents[1] / "examples" / "speech.wav"
CACHES = {"gpt2": (12, 12), "pythia": (6, 8), "smollm": (30, 3)}  # layers, and heads of 64 features


def speech(rate: int = 16000) -> Array:
    """The example clip: three sentences in 8 s."""
    with wave.open(str(SPEECH)) as clip:
        samples = np.frombuffer(clip.readframes(clip.getnframes()), dtype="<i2") / np.float32(32768)
        step = clip.getframerate() // rate
    return np.asarray(samples[: len(samples) // step * step].reshape(-1, step).mean(axis=1))


def speech_chunks(rate: int = 16000) -> Array:
    """The example clip as Silero takes it, [chunks, 1, samples]: 32 ms each, after the 4 ms before."""
    chunk, overlap = rate * 32 // 1000, rate * 4 // 1000
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(speech(rate), (overlap, 0)), overlap + chunk)
    return windows[::chunk, np.newaxis].copy()


def files(count: int) -> list[Path]:
    """Files of many types: those of the installed NumPy, taking each suffix in turn."""
    by_suffix = defaultdict(list)
    for file in sorted(Path(np.__file__).parent.rglob("*")):
        if file.is_file() and file.stat().st_size >= 256:
            by_suffix[file.suffix].append(file)
    return [file for turn in zip_longest(*by_suffix.values()) for file in turn if file][:count]


def magika_feeds(paths: Sequence[Path]) -> Feeds:
    """Each file's first and last 1,024 bytes inside its outer white space, padded with 256."""
    features = np.full((len(paths), 2048), 256, dtype=np.int32)
    for row, path in zip(features, paths, strict=True):
        content = path.read_bytes()
        head, tail = content[:4096].lstrip()[:1024], content[-4096:].rstrip()[-1024:]
        row[: len(head)] = list(head)
        row[len(row) - len(tail) :] = list(tail)
    return {"bytes": features}


@cache
def sentences() -> list[str]:
    """English prose: the sentences of Python's language reference, in order."""
    blocks = (block for _, text in sorted(topics.items()) for block in text.split("\n\n"))
    paragraphs = (" ".join(block.split()) for block in blocks if block[:1].isupper())
    found = (sentence for text in paragraphs for sentence in re.split(r"(?<=\.) (?=[A-Z])", text))
    return list(dict.fromkeys(sentence for sentence in found if sentence.endswith(".")))


@cache
def tokenizer(model: str) -> "CompiledTokenizer":
    from tokenizers import Tokenizer  # The clients' tests run without this release of it.

    result = Tokenizer.from_file(models.path(model, "tokenizer.json"))
    result.padding = result.truncation = None
    return result.compile()


@cache
def tokenized_sentences(model: str) -> list[list[int]]:
    """The sentences of 8 to 64 tokens, in a fixed shuffled order."""
    encoded = [tokenizer(model).encode(sentence).ids for sentence in sentences()]
    order = np.random.default_rng(0).permutation(len(encoded))
    return [encoded[index] for index in order if 8 <= len(encoded[index]) <= 64]


def passages(model: str, count: int, length: int) -> list[list[int]]:
    """Running text, cut into pieces of exactly `length` tokens."""
    pieces = []
    for piece in range(count):
        text = " ".join(sentences()[piece * 8 : piece * 8 + length])
        pieces.append(tokenizer(model).encode(text).ids[:length])
    return pieces


def encoder_feeds(texts: Sequence[Sequence[int]]) -> Feeds:
    """Tokenized texts for MiniLM or BERT, padded to the longest."""
    ids = np.zeros((len(texts), max(map(len, texts))), dtype=np.int64)
    mask = np.zeros_like(ids)
    for row, text in enumerate(texts):
        ids[row, : len(text)] = text
        mask[row, : len(text)] = 1
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def decoder_feeds(tokens: Sequence[Sequence[int]] | Array, past: int, positions: bool = True) -> Feeds:
    """A decoder's inputs other than its cache, for rows of new tokens that follow `past` earlier ones."""
    ids = np.array(tokens, dtype=np.int64)
    batch, length = ids.shape
    feeds = {"input_ids": ids, "attention_mask": np.ones((batch, past + length), dtype=np.int64)}
    if positions:
        feeds["position_ids"] = np.tile(np.arange(past, past + length, dtype=np.int64), (batch, 1))
    return feeds


def empty_cache(batch: int = 1, family: str = "gpt2") -> Feeds:
    """A decoder's cache before the prompt."""
    layers, heads = CACHES[family]
    names = (f"past_key_values.{layer}.{part}" for layer in range(layers) for part in ("key", "value"))
    return {name: np.zeros((batch, heads, 0, 64), dtype=np.float32) for name in names}


def ctc_labels(scores: Array) -> list[int]:
    """The best label of each frame, without repeats and without the blank, which is 0."""
    return [label for label, _ in groupby(scores.argmax(axis=-1).tolist()) if label != 0]


def photo_feeds(batch: int, height: int, width: int, first: int = 0) -> Feeds:
    """Photographs for ResNet, from `models.PHOTOS[first]` on, with ImageNet's normalisation."""
    from PIL import Image  # Only the exported models need Pillow.

    photos = []
    for index in range(first, first + batch):
        with Image.open(models.path("photos", models.PHOTOS[index % len(models.PHOTOS)])) as photo:
            photos.append(np.asarray(photo.convert("RGB").resize((width, height))))
    pixels = (np.stack(photos) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return {"pixel_values": np.ascontiguousarray(pixels.transpose(0, 3, 1, 2), dtype=np.float32)}
