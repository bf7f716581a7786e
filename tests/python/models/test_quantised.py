"""MiniLM and ResNet-50 in 8 bits, and SmolLM2 in 4.

A value that lies between two steps may round either way, which changes all that follows. So each model is held
to ONNX Runtime by direction, and must stay as close to its float32 original as ONNX Runtime does.
"""

import json

import numpy as np
import pytest

import supple
from tests.python.models.comparison import Comparison
from tools import models, samples
from tools.agreement import assert_aligned, cosine

pytestmark = pytest.mark.exported


def check(quantised, original, calls, name):
    with supple.load(models.path(original)) as exact:
        results = [
            [run(feeds)[name] for run in (quantised.model.run, quantised.expected, exact.run)]
            for feeds in calls
        ]
    for actual, expected, _ in results:
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        assert_aligned(actual, expected, name, least=0.99)
    own, peers = np.mean([[1 - cosine(each, truth) for each in pair] for *pair, truth in results], axis=0)
    assert own < 1.25 * peers


def test_minilm_on_changing_shapes():
    shapes = [(1, 12), (1, 1), (3, 33), (1, 129), (8, 17)]
    calls = [samples.encoder_feeds(samples.passages("minilm", *shape)) for shape in shapes]
    calls.append(samples.encoder_feeds(samples.tokenized_sentences("minilm")[:5]))
    check(Comparison("minilm-int8"), "minilm", calls, "last_hidden_state")


def test_minilm_finds_the_sentence_that_means_the_same():
    texts = [
        "A man is eating food.",
        "The sky is blue today.",
        "A person has a meal.",
        "A man rides a horse.",
    ]
    feeds = samples.encoder_feeds([samples.tokenizer("minilm").encode(text).ids for text in texts])
    states = supple.load(models.path("minilm-int8")).run(feeds)["last_hidden_state"]
    query, *others = (states * feeds["attention_mask"][..., np.newaxis]).sum(axis=1)
    assert np.argmax([cosine(query, other) for other in others]) == 1


def test_resnet_on_changing_sizes_and_a_cat_and_a_coffee():
    resnet = Comparison("resnet-int8")
    calls = [samples.photo_feeds(*shape) for shape in [(2, 224, 224), (1, 197, 301), (3, 160, 192)]]
    check(resnet, "resnet", calls, "logits")
    labels = json.loads(resnet.path.with_name("config.json").read_text())["id2label"]
    cat, coffee = (labels[str(best)] for best in resnet.model.run(calls[0])["logits"].argmax(axis=1))
    assert "cat" in cat
    assert coffee == "espresso"


def prompt(rows):
    return samples.decoder_feeds(rows, 0, positions=False) | samples.empty_cache(len(rows), "smollm")


def test_smollm_on_changing_prompts():
    calls = [prompt(samples.passages("smollm-int4", *shape)) for shape in [(1, 9), (1, 1), (3, 20), (1, 70)]]
    check(Comparison("smollm-int4"), "smollm-fused", calls, "logits")


def test_smollm_goes_on_with_a_list():
    tokenizer = samples.tokenizer("smollm-int4")
    tokens = tokenizer.encode("Monday, Tuesday, Wednesday,").ids
    feeds = prompt([tokens])
    with supple.load(models.path("smollm-int4")).context(carry={"present.*": "past_key_values.*"}) as context:
        for _ in range(5):
            tokens.append(int(context.run(feeds)["logits"][0, -1].argmax()))
            feeds = samples.decoder_feeds([tokens[-1:]], len(tokens) - 1, positions=False)
    assert "Wednesday, Thursday, Friday" in tokenizer.decode(tokens)
