"""Passes a model through one of ONNX Runtime's tools, as people do before they publish a file.

tools/models.py runs this.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import onnxruntime
from onnxruntime import quantization
from onnxruntime.transformers import optimizer

from tools import models, samples


def fuse_transformer(kind: str, source: Path, target: Path, multi_head: bool = False) -> None:
    options = optimizer.FusionOptions(kind)
    options.use_multi_head_attention = multi_head
    fused = optimizer.optimize_model(str(source), kind, optimization_options=options, opt_level=0)
    fused.save_model_to_file(str(target))


def fuse_in_session(source: Path, target: Path) -> None:
    """All that a session does to a graph, short of the layouts that are particular to one processor."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(target)
    onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


class Photos(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self) -> None:
        self.rest = (samples.photo_feeds(1, 224, 224, first) for first in range(len(models.PHOTOS)))

    def get_next(self) -> samples.Feeds | None:
        return next(self.rest, None)


def quantise_image_model(source: Path, target: Path) -> None:
    quantization.quantize_static(
        source,
        target,
        Photos(),
        quant_format=quantization.QuantFormat.QDQ,
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
    )


METHODS: dict[str, Callable[[Path, Path], None]] = {
    "bert": partial(fuse_transformer, "bert"),
    "bert-multi-head": partial(fuse_transformer, "bert", multi_head=True),
    "gpt2": partial(fuse_transformer, "gpt2"),
    "session": fuse_in_session,
    "qdq": quantise_image_model,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method", choices=METHODS)
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    arguments = parser.parse_args()
    METHODS[arguments.method](arguments.source, arguments.target)


if __name__ == "__main__":
    main()
