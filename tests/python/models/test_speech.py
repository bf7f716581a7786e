"""Whisper and wav2vec2, which hear, and Piper and Kokoro, which speak."""

import re

import numpy as np
import onnx
import pytest
import soxr

import supple
from tests.python.models.comparison import Comparison, assert_outputs_agree
from tools import samples, speech
from tools.agreement import LOOSE_TOLERANCE, assert_agrees

pytestmark = pytest.mark.exported

CARRY = {"present.*": "past_key_values.*"}
TEXTS, PHONEMES = zip(*speech.SENTENCES.items(), strict=True)


@pytest.fixture(scope="module")
def encoder():
    return Comparison("whisper-encoder")


@pytest.fixture(scope="module")
def decoder():
    return Comparison("whisper-decoder")


@pytest.fixture(scope="module")
def encoded(encoder):
    """The clip, and its second half."""
    clip = samples.speech()
    return encoder.check(speech.whisper_features(clip, clip[len(clip) // 2 :]))["last_hidden_state"]


@pytest.fixture(scope="module")
def wav2vec2():
    return Comparison("wav2vec2", LOOSE_TOLERANCE)


@pytest.fixture(scope="module")
def piper():
    return Comparison("piper", LOOSE_TOLERANCE)


@pytest.fixture(scope="module")
def kokoro():
    return Comparison("kokoro")


def words(text):
    return re.findall(r"[a-z]+", text.lower())


def fed_back(run, batch=1):
    """A step that keeps the cache by hand. The dummies that a later step gives for the encoder's are left out."""
    cache = speech.whisper_cache(batch)

    def step(feeds):
        outputs = run(feeds | cache)
        cache.update({name.replace("present", "past_key_values"): x for name, x in outputs.items() if x.size})
        del cache["logits"]
        return outputs

    step.cache = cache
    return step


def transcript(encoded, run):
    tokens = speech.transcribe(encoded, lambda feeds: run(feeds)["logits"])
    return samples.tokenizer("whisper-decoder").decode(tokens)


def carried(context, batch=1):
    for name, value in speech.whisper_cache(batch).items():
        context.state[name] = value
    return context.run


def test_whisper_transcribes_the_clip(decoder, encoded):
    by_hand = transcript(encoded[:1], fed_back(decoder.check))
    assert words(by_hand)[:12] == words("The morning train was late again. Shall we walk along the river?")
    with decoder.model.context(carry=CARRY) as context:
        assert transcript(encoded[:1], carried(context)) == by_hand
        assert words(transcript(encoded[1:], carried(context)))[-3:] == words("a good idea")


def test_whisper_carries_both_caches_through_steps_of_any_length(decoder, encoded):
    tokens = np.random.default_rng(0).integers(300, 3000, (2, 50))
    pieces = np.split(tokens, [4, 5, 6, 9, 10, 48, 49], axis=1)
    expected = fed_back(decoder.expected, batch=2)
    with decoder.model.context(carry=CARRY) as context:
        run = carried(context, batch=2)
        for index, piece in enumerate(pieces):
            feeds = speech.whisper_feeds(piece, encoded, first=index == 0)
            assert_outputs_agree(run(feeds), {"logits": expected(feeds)["logits"]})
        for name, value in expected.cache.items():
            assert_agrees(context.state[name], value, name)


def test_whisper_unoptimized(decoder, encoded):
    first, later = (speech.whisper_feeds([[300, 400]], encoded[:1, :99], first) for first in (True, False))
    step = fed_back(decoder.expected)
    decoder.check_unoptimized(first | step.cache)
    step(first)
    decoder.check_unoptimized(later | step.cache)


def test_wav2vec2_hears_what_piper_says(piper, wav2vec2):
    sound = piper.model.run(speech.piper_feeds(PHONEMES[2]))["output"].ravel()
    clip = soxr.resample(sound, speech.PIPER_RATE, speech.RATE)
    logits = wav2vec2.check(speech.wav2vec2_feeds(clip[np.newaxis]))["logits"]
    assert words(speech.wav2vec2_text(logits[0])) == words(TEXTS[2])


def test_wav2vec2_on_clips_of_changing_lengths(wav2vec2):
    clip = samples.speech()[12000:]
    shapes = [(1, 16000), (2, 7777), (1, 400), (1, 50001)]
    wav2vec2.check_in_turn([speech.wav2vec2_feeds(clip[: np.prod(shape)].reshape(shape)) for shape in shapes])


def test_wav2vec2_against_float64(wav2vec2):
    clips = samples.speech()[10000:90000].reshape(5, 1, -1)
    wav2vec2.check_against_float64([speech.wav2vec2_feeds(clip) for clip in clips])


def test_piper_against_float64(piper):
    calls = [speech.piper_feeds(text, slowness=each) for text in PHONEMES[:3] for each in (0.8, 1, 1.2)]
    piper.check_against_float64(calls)


def test_piper_on_sentences_of_changing_lengths(piper):
    calls = [speech.piper_feeds(text) for text in PHONEMES]
    piper.check_in_turn([*calls, speech.piper_feeds(*PHONEMES[:2]), speech.piper_feeds("ɐ", slowness=1.7)])


def test_piper_unoptimized(piper):
    piper.check_unoptimized(speech.piper_feeds(PHONEMES[0]))


def heard_by_whisper(encoder, decoder, sound, rate):
    features = speech.whisper_features(soxr.resample(sound.ravel(), rate, speech.RATE))
    return words(transcript(encoder.model.run(features)["last_hidden_state"], fed_back(decoder.model.run)))


def test_piper_with_noise_varies_and_is_understood(piper, encoder, decoder):
    with supple.load(piper.path, seed=1) as seeded:
        first, second = (seeded.run(speech.piper_feeds(PHONEMES[2], noise=0.667))["output"] for _ in range(2))
    assert not np.array_equal(first, second)
    assert heard_by_whisper(encoder, decoder, first, speech.PIPER_RATE) == words(TEXTS[2])


def cut_open(path, names, file):
    """Makes each of these values an output, and gives its readers an input in its place."""
    model = onnx.load(path)
    for node in model.graph.node:
        node.input[:] = [f"given{name}" if name in names else name for name in node.input]
    for name in names:
        model.graph.input.append(
            onnx.helper.make_tensor_value_info(f"given{name}", onnx.TensorProto.FLOAT, [None] * 3)
        )
        model.graph.output.append(onnx.helper.make_empty_tensor_value_info(name))
    onnx.save(model, file)
    return file


def test_kokoro_stage_by_stage(kokoro, tmp_path):
    """Kokoro takes sines of angles in the thousands, and then the phases of bins that hold only rounding
    errors, so no two runtimes give the same wave. Each stage between those steps is compared on its own."""
    angles, spectrum, features = (
        f"/decoder/decoder/generator/{node}_output_0"
        for node in ("m_source/l_sin_gen/Resize_1", "Sqrt", "Concat_3")
    )
    whole = onnx.load(kokoro.path)
    whole.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, (angles, features)))
    onnx.save(whole, tmp_path / "whole.onnx")
    first = Comparison(tmp_path / "whole.onnx")
    stages = Comparison(cut_open(kokoro.path, [angles, spectrum, features], tmp_path / "cut.onnx"))
    for feeds in (speech.kokoro_feeds(PHONEMES[0]), speech.kokoro_feeds(PHONEMES[1], speed=1.3)):
        found = first.expected(feeds)
        given = {angles: found[angles], spectrum: found[features][:, :11], features: found[features]}
        feeds |= {f"given{name}": value for name, value in given.items()}
        actual, expected = stages.model.run(feeds), stages.expected(feeds)
        for name in (angles, spectrum, "waveform"):
            assert_agrees(actual[name], expected[name], name)


def test_kokoro_sounds_alike_and_keeps_to_its_speed(kokoro):
    lengths = []
    for feeds in (speech.kokoro_feeds(PHONEMES[1], speed) for speed in (1, 2)):
        sound = kokoro.model.run(feeds)["waveform"]
        speech.assert_sounds_alike(sound, kokoro.expected(feeds)["waveform"], "waveform")
        lengths.append(sound.size / speech.KOKORO_RATE)
    assert 2 < lengths[0] < 3
    assert 0.4 < lengths[1] / lengths[0] < 0.7
