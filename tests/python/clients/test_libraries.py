"""Each library, unmodified, gives on Supple what it gives on ONNX Runtime. Run by `make test-clients`."""

from functools import partial

import numpy as np

from benchmarks.clients.libraries import LIBRARIES
from benchmarks.clients.process import agreed_results, on_both
from tests.python.models.comparison import Comparison
from tools import models, pages, speech


def results_of(name, **options):
    library = LIBRARIES[name]
    with on_both(partial(library.start, **options)) as contenders:
        return agreed_results(contenders, library.tolerance)


def assert_tells_sentences_apart(embeddings):
    assert embeddings.shape == (64, 384)
    directions = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
    assert np.median(directions @ directions.T) < 0.5


def test_silero_vad_finds_the_sentences():
    assert len(results_of("silero-vad")["speech"]) == 4 * 3


def test_faster_whisper_finds_the_sentences():
    assert len(results_of("faster-whisper")["speech"]) == 16 * 3


def test_magika_tells_types_of_files():
    assert {"python", "c", "elf"} <= set(results_of("magika")["labels"])


def test_rapidocr_reads_a_page():
    """The two agree on every character, but on both RapidOCR misses some spaces and garbles one line."""
    read, printed = results_of("rapidocr")["lines"], pages.printed(736, 736)[1][:5]
    assert sum(a.replace(" ", "") == b.replace(" ", "") for a, b in zip(read, printed, strict=True)) >= 4


def test_piper_speaks():
    audio = results_of("piper")["audio"]
    assert len(audio) > 5 * speech.PIPER_RATE and audio.std() > 0.01


def test_pipers_tolerance_is_that_of_float32_on_these_sentences():
    from piper import PiperVoice

    voice = PiperVoice.load(models.path("piper"), models.path("piper", "config.json"))
    sentences = map(voice.phonemes_to_ids, voice.phonemize(" ".join(speech.SENTENCES)))
    calls = [
        {"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "scales": np.float32([0, 1, 0])}
        for ids in sentences
    ]
    Comparison("piper", LIBRARIES["piper"].tolerance).check_against_float64(calls)


def test_fastembed_embeds():
    assert_tells_sentences_apart(results_of("fastembed")["embeddings"])


def test_sentence_transformers_embeds():
    assert_tells_sentences_apart(results_of("sentence-transformers")["embeddings"])


def test_optimum_binds_the_memory_of_pytorch_tensors():
    assert_tells_sentences_apart(results_of("sentence-transformers", use_io_binding=True)["embeddings"])
