"""Models that no kernel or pass was tuned on, to show whether the gains carry over."""

from collections.abc import Iterator

import numpy as np

from benchmarks.result import Result
from benchmarks.rows import generation
from benchmarks.timing import Settings, load_all, time_calls
from tools import models, pages, samples, speech
from tools.agreement import assert_agrees, assert_loosely_agrees


def untuned(settings: Settings) -> Iterator[Result]:
    texts = [
        samples.decoder_feeds([text], 0, positions=False) for text in samples.tokenized_sentences("t5")[:16]
    ]
    photos = [
        samples.photo_feeds(1, *size) | {"pixel_mask": np.ones((1, *size), dtype=np.int64)}
        for size in ((400, 600), (480, 360))
    ]
    clips = [
        speech.wav2vec2_feeds(samples.speech()[np.newaxis, : seconds * speech.RATE]) for seconds in (2, 3)
    ]
    page, _ = pages.printed(480, 640)
    pieces = [page.crop((0, top, 192, top + 48)) for top in range(0, 288, 48)]
    lines = [pages.line_feeds(pieces[:count]) for count in (6, 1)]
    for name, label, calls, check in (
        ("t5", "Flan-T5's encoder, one sentence", texts, assert_agrees),
        ("ocr-classifier", "a MobileNet, 6 lines of text and 1", lines, assert_agrees),
        ("vit", "ViT-base, 224x224", [samples.photo_feeds(1, 224, 224)], assert_agrees),
        ("detr", "DETR, photographs of two sizes", photos, assert_agrees),
        ("wav2vec2", "wav2vec2, clips of 2 and 3 s", clips, assert_loosely_agrees),
    ):
        contenders = load_all(models.path(name), settings, fixed=calls[0] if len(calls) == 1 else None)
        yield Result(label, time_calls(contenders, calls, [calls] * settings.rounds(6), check), target=1)
    yield generation.pythia(settings)
