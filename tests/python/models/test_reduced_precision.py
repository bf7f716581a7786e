"""Healthy models stay close to float32 at 16 bits, with no repair and no alarm."""

import numpy as np
import pytest

import supple
from tools import models, samples
from tools.agreement import cosine


def encoder_calls():
    sentences = samples.tokenized_sentences("minilm")
    hidden_row = samples.encoder_feeds(sentences[:2])
    hidden_row["attention_mask"][1] = 0
    return [samples.encoder_feeds(sentences[:1]), samples.encoder_feeds(sentences[:9]), hidden_row]


def decoder_calls():
    padded = samples.decoder_feeds(samples.passages("gpt2", 2, 20), 0) | samples.empty_cache(2)
    padded["attention_mask"][1, :7] = 0
    return [samples.decoder_feeds(samples.passages("gpt2", 1, 1), 0) | samples.empty_cache(), padded]


def image_calls():
    return [samples.photo_feeds(1, 224, 224), samples.photo_feeds(2, 97, 160, first=1)]


def file_calls():
    return [samples.magika_feeds(samples.files(9))]


def speech_calls():
    state = np.zeros((2, 1, 128), np.float32)
    return [
        {"input": chunk, "state": state, "sr": np.array(16000)} for chunk in samples.speech_chunks()[::20]
    ]


PUBLISHED = {"minilm": encoder_calls, "magika": file_calls, "silero": speech_calls}
EXPORTED = {"bert": encoder_calls, "gpt2": decoder_calls, "resnet": image_calls}
MODELS = [
    *PUBLISHED.items(),
    *(
        pytest.param(name + exporter, calls, marks=pytest.mark.exported)
        for name, calls in EXPORTED.items()
        for exporter in ("", "-torchscript")
    ),
]


@pytest.mark.parametrize(("name", "calls"), MODELS)
def test_stays_close_to_float32(name, calls):
    with supple.load(models.path(name)) as wide:
        expected = [wide.run(feeds) for feeds in calls()]
    for precision, least in (("float16", 0.9999), ("bfloat16", 0.99)):
        with supple.load(models.path(name), precision=precision) as model:
            for feeds, wanted in zip(calls(), expected, strict=True):
                for output, array in model.run(feeds).items():
                    assert cosine(array, wanted[output]) >= least, f"{output} in {precision}"
            assert model.repairs == [] and not model.float_status()
