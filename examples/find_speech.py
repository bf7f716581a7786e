"""Finds the speech in an audio file with Silero VAD.

    python examples/find_speech.py [recording.wav]

The default clip is synthetic; make_speech.sh makes it with espeak-ng.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

import supple

sys.path.append(str(Path(__file__).resolve().parents[1]))  # tools.models downloads the model.
from tools import models

RATE = 16000
CHUNK = 512  # The model judges 32 ms at a time,
OVERLAP = 64  # and also wants the end of the chunk before.

# Speech starts above one probability and goes on until a pause below a lower one.
START, STOP = 0.5, 0.35
SHORTEST_PAUSE = SHORTEST_SPEECH = 0.25  # seconds


def read_audio(path: Path) -> NDArray[np.float32]:
    """The file as 16 kHz mono, whatever its rate, channels and sample format."""
    try:
        with path.open("rb") as file:
            channels, rate = soundfile.read(file, dtype="float32", always_2d=True)
    except OSError as error:
        sys.exit(f"error: cannot open {path}: {error.strerror}")
    except soundfile.LibsndfileError as error:
        sys.exit(f"error: cannot read {path} as audio (WAV, FLAC, Ogg or MP3): {error.error_string}")
    if not np.isfinite(channels).all():
        sys.exit(f"error: {path} holds samples that are not finite numbers")
    samples: NDArray[np.float32] = soxr.resample(channels.mean(axis=1), rate, RATE)
    if len(samples) == 0:
        sys.exit(f"error: {path} holds no samples")
    return samples


def speech_probabilities(model: supple.Model, samples: NDArray[np.float32]) -> list[float]:
    """One probability for each chunk."""
    padded = np.pad(samples, (OVERLAP, -len(samples) % CHUNK))[np.newaxis]
    rate = np.array(RATE, dtype=np.int64)
    probabilities = []
    # The recurrent state is fed once, and from then on stays inside the context.
    with model.context(carry={"stateN": "state"}) as context:
        state = {"state": np.zeros((2, 1, 128), dtype=np.float32)}
        for start in range(0, len(samples), CHUNK):
            outputs = context.run({"input": padded[:, start : start + OVERLAP + CHUNK], "sr": rate, **state})
            probabilities.append(outputs["output"].item())
            state = {}
    return probabilities


def speech_segments(probabilities: list[float]) -> list[tuple[float, float]]:
    """The start and end of each stretch of speech, in seconds."""
    segments: list[tuple[float, float]] = []
    for index, probability in enumerate(probabilities):
        start, end = index * CHUNK / RATE, (index + 1) * CHUNK / RATE
        if probability >= STOP and segments and start - segments[-1][1] < SHORTEST_PAUSE:
            segments[-1] = (segments[-1][0], end)
        elif probability >= START:
            segments.append((start, end))
    return [(start, end) for start, end in segments if end - start >= SHORTEST_SPEECH]


def main() -> None:
    parser = argparse.ArgumentParser(description="Finds the speech in an audio file with Silero VAD.")
    parser.add_argument("audio", nargs="?", type=Path, default=Path(__file__).with_name("speech.wav"))
    audio = parser.parse_args().audio

    samples = read_audio(audio)
    duration = len(samples) / RATE
    model = supple.load(models.path("silero"), threads=1)

    began = time.perf_counter()
    probabilities = speech_probabilities(model, samples)
    elapsed = time.perf_counter() - began

    print(f"{audio.name}: {duration:.2f} s")
    segments = speech_segments(probabilities)
    for start, end in segments:
        print(f"  speech from {start:6.2f} s to {min(end, duration):6.2f} s")
    if not segments:
        print("  no speech")
    print(
        f"{len(probabilities)} chunks of 32 ms, {elapsed / len(probabilities) * 1e6:.1f} us per chunk"
        f" ({duration / elapsed:,.0f} times real time)"
    )


if __name__ == "__main__":
    try:
        main()
    except models.ModelUnavailable as error:
        sys.exit(f"error: {error}")
