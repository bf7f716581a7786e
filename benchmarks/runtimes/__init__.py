"""The contenders, each behind the same three ways of calling a model."""

from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol, cast

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Feeds = dict[str, Array]

# Makes each call in turn and gives the outputs of the last, which are valid until the next. The loop is
# inside so that nothing but the runtime's own call is timed.
Calls = Callable[[Sequence[Feeds]], list[Array]]

# Takes the next chunk of one audio stream, and gives the probability of speech.
Stream = Callable[[Array], float]

SUPPLE = "Supple"
ONNX_RUNTIME, OPENVINO = PEERS = ("ONNX Runtime", "OpenVINO")
NAMES = (SUPPLE, *PEERS)
BASELINE = "Baseline"  # Supple itself, without the option that a row measures
WITH_OPTION = "Supple with its option"  # timed in the same rounds as the others


class Decoder(Protocol):
    """A decoder with a KV cache that the runtime keeps."""

    def reset(self) -> None: ...

    def step(self, feeds: Feeds) -> Array:
        """The logits for the new tokens, valid until the next step."""


class Runtime(Protocol):
    def version(self) -> str: ...

    def calls(self, model: Path, threads: int, fixed: Feeds | None = None, **options: Any) -> Calls:
        """Loads a model. With `fixed`, every call has those shapes, and a peer may specialise to them.

        `options` are those of `supple.load`, for a runtime that has their like.
        """

    def streams(self, model: Path) -> Callable[[], Stream]:
        """Loads Silero VAD on one thread, and gives the function that opens a 16 kHz stream."""

    def decoder(self, model: Path, threads: int, empty_cache: Feeds, **options: Any) -> Decoder: ...

    def merged_decoder(self, model: Path, threads: int, empty_cache: Feeds) -> Decoder:
        """For a decoder that gives empty dummies for the parts of its cache that stay as they are."""


def runtime(name: str) -> Runtime:
    """Imported on demand, so that a process which measures memory holds only one."""
    return cast(Runtime, import_module(f"{__name__}.with_{name.replace(' ', '').lower()}"))


def new_stream_feeds() -> Feeds:
    return {
        "input": np.zeros((1, 576), dtype=np.float32),
        "state": np.zeros((2, 1, 128), dtype=np.float32),
        "sr": np.array(16000, dtype=np.int64),
    }


def present_name(past_name: str) -> str:
    return past_name.replace("past_key_values.", "present.")
