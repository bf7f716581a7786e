"""Real inputs for the models that hear and speak, and the reading of what they heard."""

import json
from collections.abc import Callable
from itertools import product

import numpy as np

from tools import models, samples
from tools.agreement import assert_aligned
from tools.samples import Array, Feeds

RATE = 16000
PIPER_RATE = 22050
KOKORO_RATE = 24000

# Each sentence with its phonemes, as espeak-ng gives them.
SENTENCES = {
    "Hello.": "həlˈoʊ.",
    "The morning train was late again.": "ðə mˈɔːɹnɪŋ tɹˈeɪn wʌz lˈeɪt ɐɡˈɛn.",
    "Shall we walk along the river before it gets dark?": (
        "ʃˌæl wiː wˈɔːk ɐlˈɔŋ ðə ɹˈɪvɚ bᵻfˌoːɹ ɪt ɡˈɛts dˈɑːɹk?"
    ),
    "Yes, that is a good idea, and we can stop for coffee on the way home.": (
        "jˈɛs, ðæt ɪz ɐ ɡˈʊd aɪdˈiə, ænd wiː kæn stˈɑːp fɔːɹ kˈɔfi ɔnðə wˈeɪ hˈoʊm."
    ),
}

WHISPER_PROMPT = [50258, 50259, 50359, 50363]  # A transcript, in English, without times.
WHISPER_END = 50257
WHISPER_MOST_TOKENS = 64


def whisper_features(*clips: Array) -> Feeds:
    """The log-mel spectrogram of each 16 kHz clip, which silence fills up to 30 s."""
    config = json.loads(models.path("whisper-encoder", "preprocessor_config.json").read_text())
    size, hop = config["n_fft"], config["hop_length"]
    spectrograms = []
    for clip in clips:
        padded = np.pad(np.pad(clip, (0, config["n_samples"] - len(clip))), size // 2, mode="reflect")
        frames = np.lib.stride_tricks.sliding_window_view(padded, size)[::hop][:-1]
        power = np.abs(np.fft.rfft(frames * np.hanning(size + 1)[:-1])) ** 2
        levels = np.log10(np.maximum(np.array(config["mel_filters"]) @ power.T, 1e-10))
        spectrograms.append((np.maximum(levels, levels.max() - 8) + 4) / 4)
    return {"input_features": np.array(spectrograms, dtype=np.float32)}


def whisper_cache(batch: int = 1, tokens: int = 0, frames: int = 0) -> Feeds:
    """A cache of zeros, which by default is the empty one that the first step takes."""
    return {
        f"past_key_values.{layer}.{side}.{part}": np.zeros((batch, 6, length, 64), dtype=np.float32)
        for layer, part in product(range(4), ("key", "value"))
        for side, length in (("decoder", tokens), ("encoder", frames))
    }


def whisper_feeds(tokens: list[list[int]], encoded: Array, first: bool) -> Feeds:
    """The merged decoder's inputs other than its cache."""
    return {
        "input_ids": np.array(tokens, dtype=np.int64),
        "encoder_hidden_states": encoded,
        "use_cache_branch": np.array([not first]),
    }


def transcribe(encoded: Array, step: Callable[[Feeds], Array]) -> list[int]:
    """Greedy decoding. `step` gives the logits, and keeps the cache."""
    tokens: list[int] = []
    while len(tokens) < WHISPER_MOST_TOKENS:
        logits = step(whisper_feeds([tokens[-1:] or WHISPER_PROMPT], encoded, first=not tokens))
        if (token := int(logits[0, -1].argmax())) == WHISPER_END:
            break
        tokens.append(token)
    return tokens


def wav2vec2_feeds(clips: Array) -> Feeds:
    centred = clips - clips.mean(axis=1, keepdims=True)
    return {"input_values": (centred / np.sqrt(centred.var(axis=1, keepdims=True) + 1e-7)).astype(np.float32)}


def wav2vec2_text(logits: Array) -> str:
    letters = {
        index: letter
        for letter, index in json.loads(models.path("wav2vec2", "vocab.json").read_text()).items()
    }
    return "".join(letters[label] for label in samples.ctc_labels(logits)).replace("|", " ").strip()


def piper_feeds(*texts: str, noise: float = 0, slowness: float = 1) -> Feeds:
    """Phonemes, padded to the longest. Without noise the result is the same each time."""
    table = json.loads(models.path("piper", "config.json").read_text())["phoneme_id_map"]
    rows = [[table[symbol][0] for symbol in "_".join(f"^{text}$")] for text in texts]
    return {
        "input": samples.encoder_feeds(rows)["input_ids"],
        "input_lengths": np.array([len(row) for row in rows], dtype=np.int64),
        "scales": np.array([noise, slowness, noise / 2], dtype=np.float32),
    }


def kokoro_feeds(text: str, speed: float = 1) -> Feeds:
    """Phonemes, with zeros for a voice. That takes the same work as a real one, but cannot be understood."""
    table = json.loads(models.path("kokoro", "tokenizer.json").read_text())["model"]["vocab"]
    return {
        "input_ids": np.array([[table[symbol] for symbol in f"${text}$"]], dtype=np.int64),
        "style": np.zeros((1, 256), dtype=np.float32),
        "speed": np.array([speed], dtype=np.float32),
    }


def assert_sounds_alike(actual: Array, expected: Array, what: str, least: float = 0.85) -> None:
    """For Kokoro, whose phases follow its rounding errors: compares how loud each pitch is in each 25 ms."""
    if actual.shape != expected.shape:
        raise AssertionError(f"{what} has the shape {actual.shape}, but should have {expected.shape}")
    spectra = [
        np.sqrt(np.abs(np.fft.rfft(sound.reshape(-1, KOKORO_RATE // 40)))) for sound in (actual, expected)
    ]
    assert_aligned(spectra[0], spectra[1], what, least=least)  # ONNX Runtime and OpenVINO reach 0.83 to 0.89.
