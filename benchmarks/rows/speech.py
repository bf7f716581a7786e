"""Models that hear and speak: Silero VAD, Whisper, Piper and Kokoro."""

import time
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from benchmarks import probe, work
from benchmarks.result import Result
from benchmarks.runtimes import NAMES, SUPPLE, Array, Decoder, Feeds, Stream, runtime
from benchmarks.timing import Costs, Settings, added, check_agreement, load_all, seconds, time_calls, turns
from tools import models, samples, speech
from tools.agreement import assert_loosely_agrees, assert_same

STREAMS = 200
CHUNKS_PER_STREAM = 10  # in each round


def _listen(stream: Stream, chunks: Sequence[Array]) -> list[float]:
    return [stream(chunk) for chunk in chunks]


def _slowest_percent(streams: Sequence[Stream], chunks: Sequence[Array], first: int) -> float:
    """The 99th percentile of a chunk's time, when the streams take turns, each at its own place."""
    times = []
    for step in range(first, first + CHUNKS_PER_STREAM):
        for place, stream in enumerate(streams):
            chunk = chunks[(place + step) % len(chunks)]
            start = time.perf_counter()
            stream(chunk)
            times.append(time.perf_counter() - start)
    return float(np.percentile(times, 99))


def vad(settings: Settings) -> Iterator[Result]:
    model, clip = models.path("silero"), samples.speech_chunks()
    chunks = list(clip)
    openers = {name: runtime(name).streams(model) for name in NAMES}

    single = {name: open_stream() for name, open_stream in openers.items()}
    check_agreement({name: [np.array(_listen(stream, chunks))] for name, stream in single.items()})
    costs: Costs = {name: [] for name in NAMES}
    played = chunks * 4
    for _, name in turns(NAMES, settings.rounds(21)):
        costs[name].append(seconds(partial(_listen, single[name], played)) / len(played))
    yield Result("Silero, a 32 ms chunk, 1 thread", costs, target=4, work=[work.silero()], threads=1)

    many = {name: [open_stream() for _ in range(STREAMS)] for name, open_stream in openers.items()}
    for chunk in chunks[30:32]:
        check_agreement({name: [np.array([stream(chunk) for stream in many[name]])] for name in NAMES})
    costs = {name: [] for name in NAMES}
    for number, name in turns(NAMES, settings.rounds(9)):
        costs[name].append(_slowest_percent(many[name], chunks, number * CHUNKS_PER_STREAM))
    yield Result(f"{STREAMS} streams, p99 of a chunk", costs)

    costs = {
        name: [probe.in_new_process(probe.bytes_per_stream, name, model, clip[:3], STREAMS)] for name in NAMES
    }
    yield Result(f"{STREAMS} streams, memory each", costs, figure="fraction", unit="bytes")


def _transcribe(decoder: Decoder, encoded: Array) -> list[int]:
    decoder.reset()
    return speech.transcribe(encoded, decoder.step)


def _whisper_steps(tokens: list[int], encoded: Array) -> list[Feeds]:
    """The decoder's calls for a transcript, with zeros for their caches."""
    steps = [speech.whisper_feeds([speech.WHISPER_PROMPT], encoded, first=True) | speech.whisper_cache()]
    for past, token in enumerate(tokens, len(speech.WHISPER_PROMPT)):
        cache = speech.whisper_cache(tokens=past, frames=encoded.shape[1])
        steps.append(speech.whisper_feeds([[token]], encoded, first=False) | cache)
    return steps


def whisper(settings: Settings) -> Iterator[Result]:
    paths = [models.path(f"whisper-{part}") for part in ("encoder", "decoder")]
    features = speech.whisper_features(np.resize(samples.speech(), 10 * speech.RATE))
    encoders = load_all(paths[0], settings, fixed=features)
    decoders = {
        name: runtime(name).merged_decoder(paths[1], settings.threads, speech.whisper_cache())
        for name in NAMES
    }
    encoded = {name: encode([features])[0].copy() for name, encode in encoders.items()}
    check_agreement({name: [each] for name, each in encoded.items()})
    tokens = {name: _transcribe(decoders[name], encoded[name]) for name in NAMES}
    check_agreement({name: [np.array(each)] for name, each in tokens.items()}, assert_same)

    encoding: Costs = {name: [] for name in NAMES}
    decoding: Costs = {name: [] for name in NAMES}
    for _, name in turns(NAMES, settings.rounds(9)):
        encoding[name].append(seconds(partial(encoders[name], [features])))
        decoding[name].append(seconds(partial(_transcribe, decoders[name], encoded[name])))
    steps = _whisper_steps(tokens[SUPPLE], encoded[SUPPLE])
    done = [work.counted(paths[0], [features]), *[work.counted(paths[1], steps)] * len(steps)]
    yield Result(
        "whisper-tiny, 10 s to text", added(encoding, decoding), 2.5, work=done, calls_per_cost=len(done)
    )
    yield Result("the encoder alone", encoding, work=done[:1])
    yield Result(f"the decoder's {len(steps)} steps", decoding, work=done[1:], calls_per_cost=len(steps))


def synthesis(settings: Settings) -> Iterator[Result]:
    phonemes = list(speech.SENTENCES.values())
    voices = (
        ("Piper", [speech.piper_feeds(text) for text in phonemes], 6, assert_loosely_agrees),
        ("Kokoro", [speech.kokoro_feeds(text) for text in phonemes[1:3]], 3, speech.assert_sounds_alike),
    )
    between_peers = {"Kokoro": partial(speech.assert_sounds_alike, least=0.8)}
    for name, calls, rounds, check in voices:
        model = models.path(name.lower())
        costs = time_calls(
            load_all(model, settings),
            calls,
            [calls] * settings.rounds(rounds),
            check,
            between_peers.get(name),
        )
        yield Result(f"{name}, a sentence", costs, target=2.5, work=[work.counted(model, calls)])
