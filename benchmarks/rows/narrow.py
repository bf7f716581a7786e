"""Arithmetic in bfloat16 and in 8 bits."""

from collections.abc import Iterator
from functools import partial

from benchmarks import work
from benchmarks.result import Result
from benchmarks.runtimes import ONNX_RUNTIME, OPENVINO, SUPPLE, Feeds, runtime
from benchmarks.timing import Settings, check_agreement, load_all, time_calls, time_rounds
from tools import models, samples
from tools.agreement import assert_aligned


def _sentences() -> list[Feeds]:
    return [samples.encoder_feeds([text]) for text in samples.tokenized_sentences("minilm")[:48]]


def _photos() -> list[Feeds]:
    return [samples.photo_feeds(1, 224, 224, first=index) for index in range(len(models.PHOTOS))]


def bfloat16(settings: Settings) -> Iterator[Result]:
    """ONNX Runtime has no such mode on x86, and only gives the float32 results."""
    passages = [samples.encoder_feeds(samples.passages("bert", 8, 128))]
    for name, label, calls, is_fixed in (
        ("minilm", "MiniLM, one sentence", _sentences(), False),
        ("bert", "BERT-base, 8x128", passages, True),
        ("resnet", "ResNet-50, 224x224", _photos(), True),
    ):
        model, fixed = models.path(name), calls[0] if is_fixed else None
        contenders = {
            each: runtime(each).calls(model, settings.threads, fixed, precision="bfloat16")
            for each in (SUPPLE, OPENVINO)
        }
        checked = contenders | load_all(model, settings, names=[ONNX_RUNTIME])
        check_agreement({each: make(calls)[:1] for each, make in checked.items()}, assert_aligned)
        costs = time_rounds(contenders, [calls] * settings.rounds(9))
        yield Result(label, costs, target=1.4, work=[work.counted(model, calls).narrowed(2)])


def int8(settings: Settings) -> Iterator[Result]:
    check = partial(assert_aligned, least=0.99)
    # Without VNNI their sums saturate, each in its own way.
    between_peers = partial(assert_aligned, least=0.95)
    for name, label, calls, is_fixed in (
        ("minilm-int8", "MiniLM, dynamic, one sentence", _sentences(), False),
        ("resnet-int8", "ResNet-50 as QDQ, 224x224", _photos(), True),
    ):
        contenders = load_all(models.path(name), settings, calls[0] if is_fixed else None)
        costs = time_calls(contenders, calls, [calls] * settings.rounds(15), check, between_peers)
        original = models.path(name.removesuffix("-int8"))
        yield Result(label, costs, target=1.5, work=[work.counted(original, calls).narrowed(1)])
