"""The rows of the table. Each is a function from the settings to its results."""

from collections.abc import Callable, Iterator

from benchmarks.result import Result
from benchmarks.rows import (
    avx2,
    classifiers,
    custom,
    encoders,
    generation,
    large,
    narrow,
    ocr,
    options,
    overhead,
    planning,
    scaling,
    speech,
    startup,
    sweep,
    untuned,
)
from benchmarks.timing import Settings

ROWS: dict[str, Callable[[Settings], Iterator[Result]]] = {
    "call": overhead.call,
    "chain": overhead.chain,
    "loop": overhead.loop,
    "vad": speech.vad,
    "magika": classifiers.magika,
    "query": encoders.query,
    "batch": encoders.batch,
    "bert": encoders.bert,
    "resnet": classifiers.resnet,
    "gpt2": generation.gpt2,
    "smollm": generation.smollm,
    "whisper": speech.whisper,
    "ocr": ocr.ocr,
    "speech": speech.synthesis,
    "untuned": untuned.untuned,
    "avx2": avx2.avx2,
    "threads": scaling.scaling,
    "bfloat16": narrow.bfloat16,
    "int8": narrow.int8,
    "int4": generation.int4,
    "load": startup.load,
    "memory": startup.memory,
    "plan": planning.plan,
    "scale": planning.scale,
    "nodes": large.nodes,
    "weights": large.weights,
    "status": options.status,
    "prefetch": options.prefetch,
    "precision": options.precision,
    "subscribers": options.subscribers,
    "custom": custom.custom,
    "sweep": sweep.sweep,
}

# These make the mean.
REAL_MODELS = (
    "vad",
    "magika",
    "query",
    "batch",
    "bert",
    "resnet",
    "gpt2",
    "smollm",
    "whisper",
    "ocr",
    "speech",
)
