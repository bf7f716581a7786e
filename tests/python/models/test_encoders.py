"""all-MiniLM-L6-v2 and BERT-base, as exported and as ONNX Runtime's optimiser fuses them."""

import numpy as np
import pytest

import supple
from tests.python.models.comparison import Comparison
from tools import samples

EXPORTED = [
    pytest.param(name, marks=pytest.mark.exported)
    for name in ("bert", "bert-torchscript", "minilm-fused", "minilm-multi-head")
]


@pytest.fixture(scope="module", params=["minilm", *EXPORTED])
def encoder(request):
    return Comparison(request.param)


# MiniLM has BERT's vocabulary, so one tokenizer serves all.
def unpadded(batch, length):
    return samples.encoder_feeds(samples.passages("minilm", batch, length))


def padded(*sizes):
    sentences = iter(samples.tokenized_sentences("minilm"))
    return [samples.encoder_feeds([next(sentences) for _ in range(size)]) for size in sizes]


def test_changing_lengths(encoder):
    encoder.check_in_turn([unpadded(1, length) for length in (12, 1, 64, 2, 17, 129, 31, 512, 7)])


def test_changing_batches(encoder):
    encoder.check_in_turn([*padded(3, 1, 32, 2), unpadded(8, 128), unpadded(5, 1), unpadded(12, 12)])


def test_masks_of_any_form(encoder):
    feeds = unpadded(4, 40)
    feeds["attention_mask"][0, :25] = 0
    feeds["attention_mask"][1, 1::3] = 0
    feeds["attention_mask"][2, 1:] = 0
    encoder.check(feeds)


def test_a_row_that_is_all_padding(encoder):
    feeds = unpadded(2, 10)
    feeds["attention_mask"][1] = 0
    encoder.check(feeds)


def test_sentence_pairs(encoder):
    pair = samples.tokenizer("minilm").encode(samples.sentences()[:2])
    assert set(pair.type_ids) == {0, 1}
    encoder.check(samples.encoder_feeds([pair.ids]) | {"token_type_ids": np.array([pair.type_ids])})


def test_bad_input_leaves_the_model_usable(encoder):
    unknown_token = unpadded(1, 9)
    unknown_token["input_ids"][0, 4] = 1_000_000
    short_mask = unpadded(2, 9) | {"attention_mask": np.ones((2, 5), dtype=np.int64)}
    for feeds in (unknown_token, short_mask, unpadded(1, 513)):
        with pytest.raises((supple.InputError, supple.RunError)):
            encoder.model.run(feeds)
        encoder.check(unpadded(1, 9))


def test_several_threads(encoder):
    encoder.check_from_threads(padded(1, 4, 1, 2, 1, 3))


def test_unoptimized(encoder):
    encoder.check_unoptimized(*padded(3))
