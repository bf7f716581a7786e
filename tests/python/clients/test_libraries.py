"""Each library, unmodified, gives on Supple what it gives on ONNX Runtime. Run by `make test-clients`."""

from functools import partial

import numpy as np

from benchmarks.clients.libraries import LIBRARIES
from benchmarks.clients.process import agreed_results, on_both
from tools import pages, speech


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
    """The two agree on every character, but the model misses some of the page's spaces."""
    read, printed = results_of("rapidocr")["lines"], pages.printed(736, 736)[1][:5]
    assert [line.replace(" ", "") for line in read] == [line.replace(" ", "") for line in printed]


def test_piper_speaks():
    audio = results_of("piper")["audio"]
    assert len(audio) > 5 * speech.PIPER_RATE and audio.std() > 0.01


def test_fastembed_embeds():
    assert_tells_sentences_apart(results_of("fastembed")["embeddings"])


def test_sentence_transformers_embeds():
    assert_tells_sentences_apart(results_of("sentence-transformers")["embeddings"])


def test_optimum_binds_the_memory_of_pytorch_tensors():
    assert_tells_sentences_apart(results_of("sentence-transformers", use_io_binding=True)["embeddings"])
