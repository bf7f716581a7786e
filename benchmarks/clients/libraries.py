"""Each library's everyday task. A function here loads the library, and gives the task to repeat."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tools import models, pages, samples, speech
from tools.agreement import TOLERANCE

Results = dict[str, Any]  # Arrays must agree to a tolerance, and all else exactly.
Task = Callable[[], Results]

_CPU = "CPUExecutionProvider"  # For the libraries that would take a GPU unasked, an emulated one too.


class Library(NamedTuple):
    distribution: str
    description: str
    start: Callable[[], Task]
    tolerance: float = TOLERANCE


def _minilm() -> Path:
    """A folder with the files of the model's repository that the libraries read."""
    from huggingface_hub import hf_hub_download

    names = ["onnx/model.onnx", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"]
    return Path(
        [hf_hub_download("Xenova/all-MiniLM-L6-v2", name) for name in [*names, "config.json"]][-1]
    ).parent


def _silero() -> Task:
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    model = load_silero_vad(onnx=True)
    audio = torch.from_numpy(np.tile(samples.speech(), 4))
    return lambda: {"speech": get_speech_timestamps(audio, model, min_silence_duration_ms=400)}


def _faster_whisper() -> Task:
    from faster_whisper.vad import VadOptions, get_speech_timestamps

    audio = np.tile(samples.speech(), 16)
    return lambda: {"speech": get_speech_timestamps(audio, VadOptions(min_silence_duration_ms=400))}


def _magika() -> Task:
    from magika import Magika

    magika, paths = Magika(), samples.files(48)

    def task() -> Results:
        found = magika.identify_paths(paths)
        return {
            "labels": [str(each.output.label) for each in found],
            "scores": np.array([each.score for each in found]),
        }

    return task


def _rapidocr() -> Task:
    from rapidocr import RapidOCR

    engine = RapidOCR(params={"Global.log_level": "error"})
    page = np.asarray(pages.printed(736, 736)[0])[:224].copy()
    page = np.pad(page, ((0, 512), (0, 0), (0, 0)), constant_values=255)

    def task() -> Results:
        read = engine(page)
        return {"lines": read.txts, "boxes": read.boxes.tolist(), "scores": np.array(read.scores)}

    return task


def _piper() -> Task:
    from piper import PiperVoice, SynthesisConfig

    voice = PiperVoice.load(models.path("piper"), models.path("piper", "config.json"))
    text, without_noise = " ".join(speech.SENTENCES), SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0)
    return lambda: {
        "audio": np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(text, without_noise)])
    }


def _fastembed() -> Task:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    name = "Xenova/all-MiniLM-L6-v2"
    TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), dim=384)
    model = TextEmbedding(name, providers=[_CPU], specific_model_path=str(_minilm()))
    texts = samples.sentences()[:64]
    return lambda: {"embeddings": np.stack(list(model.embed(texts)))}


def _sentence_transformers(use_io_binding: bool = False) -> Task:
    from sentence_transformers import SentenceTransformer

    options = {"file_name": "onnx/model.onnx", "provider": _CPU, "use_io_binding": use_io_binding}
    model = SentenceTransformer(str(_minilm()), device="cpu", backend="onnx", model_kwargs=options)
    texts = samples.sentences()[:64]
    return lambda: {"embeddings": model.encode(texts)}


LIBRARIES = {
    "silero-vad": Library("silero-vad", "Speech in 32 s of audio", _silero),
    "magika": Library("magika", "The types of 48 files", _magika),
    "rapidocr": Library("rapidocr", "A page of five lines", _rapidocr),
    "faster-whisper": Library("faster-whisper", "Its VAD, on 2 minutes of audio", _faster_whisper),
    # In the longest sentence, ONNX Runtime's own worst sample lies 4e-4 from float64's, and Supple's 1e-3.
    "piper": Library("piper-tts", "Speaking four sentences", _piper, 2e-3),
    "fastembed": Library("fastembed", "64 sentences, MiniLM", _fastembed),
    "sentence-transformers": Library(
        "sentence-transformers", "The same, through optimum", _sentence_transformers
    ),
}
