"""The example programs, run as a user runs them."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
CLIP = EXAMPLES / "speech.wav"


def launch(example, *arguments):
    command = [sys.executable, EXAMPLES / example, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def output_of(example, *arguments):
    result = launch(example, *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def error_of(example, *arguments):
    result = launch(example, *arguments)
    assert result.returncode != 0
    assert "Traceback" not in result.stderr
    return result.stderr


def assert_finds_the_sentences(output):
    """The segments must be where the clip is loud, between pauses of half a second or more."""
    audio, rate = soundfile.read(CLIP)
    loud = np.flatnonzero(np.abs(audio) > 0.02) / rate
    sentences = [(part[0], part[-1]) for part in np.split(loud, np.flatnonzero(np.diff(loud) > 0.5) + 1)]
    assert len(sentences) == 3
    found = np.array(re.findall(r"speech from +([\d.]+) s to +([\d.]+) s", output), dtype=float)
    np.testing.assert_allclose(found, sentences, atol=0.2)


def test_find_speech_in_its_own_clip():
    output = output_of("find_speech.py")
    assert_finds_the_sentences(output)
    assert float(re.search(r"([\d.]+) us per chunk", output)[1]) > 0


@pytest.mark.parametrize(
    ("rate", "channels", "container", "encoding"),
    [
        (44100, 2, "WAV", "PCM_16"),
        (48000, 2, "WAVEX", "PCM_24"),
        (48000, 1, "WAV", "FLOAT"),
        (96000, 6, "WAVEX", "PCM_32"),
        (22050, 1, "WAV", "PCM_U8"),
        (8000, 1, "WAV", "ULAW"),
        (44100, 2, "FLAC", "PCM_16"),
    ],
)
def test_find_speech_in_any_format(tmp_path, rate, channels, container, encoding):
    audio = soxr.resample(*soundfile.read(CLIP), rate)
    file = tmp_path / "my recording é.wav"
    soundfile.write(file, np.stack([audio] * channels, axis=1), rate, encoding, format=container)
    assert_finds_the_sentences(output_of("find_speech.py", file))


@pytest.mark.parametrize("length", [10, 16000])
def test_find_speech_in_silence(tmp_path, length):
    soundfile.write(tmp_path / "silence.wav", np.zeros(length), 16000)
    assert "no speech" in output_of("find_speech.py", tmp_path / "silence.wav")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        pytest.param(lambda file: None, "No such file", id="missing"),
        pytest.param(Path.mkdir, "Is a directory", id="folder"),
        pytest.param(Path.touch, "as audio", id="empty"),
        pytest.param(lambda file: file.write_text("not a sound\n" * 20), "as audio", id="text"),
        pytest.param(lambda file: file.write_bytes(CLIP.read_bytes()[:30]), "as audio", id="cut header"),
        pytest.param(lambda file: soundfile.write(file, np.zeros(0), 44100), "no samples", id="no samples"),
        pytest.param(lambda file: soundfile.write(file, [np.nan], 16000, "FLOAT"), "not finite", id="NaN"),
    ],
)
def test_find_speech_explains_a_bad_file(tmp_path, make, message):
    make(tmp_path / "bad.wav")
    error = error_of("find_speech.py", tmp_path / "bad.wav")
    assert message in error
    assert "bad.wav" in error


@pytest.mark.parametrize(
    ("question", "answer"), [("How do I make bread?", "dough"), ("caring for a young dog", "Puppies")]
)
def test_semantic_search_ranks_by_meaning(question, answer):
    assert answer in output_of("semantic_search.py", question).splitlines()[0]


def test_semantic_search_in_a_file(tmp_path):
    lines = [f"Invoice {number} was paid." for number in range(40)]
    lines += ["", "word " * 1000, "A storm will bring heavy rain tomorrow."]
    (tmp_path / "notes.txt").write_text("\n".join(lines))
    output = output_of("semantic_search.py", "weather forecast", "--documents", tmp_path / "notes.txt")
    assert "storm" in output.splitlines()[0]


def test_semantic_search_explains_a_missing_file(tmp_path):
    assert "cannot read" in error_of("semantic_search.py", "--documents", tmp_path / "missing.txt")


@pytest.mark.exported
def test_generate_text_continues_the_prompt():
    output = output_of("generate_text.py", "Monday, Tuesday, Wednesday,", "--tokens=3", "--temperature=0")
    assert output == "Monday, Tuesday, Wednesday, Thursday, Friday\n"


@pytest.mark.exported
def test_generate_text_refuses_more_tokens_than_the_model_holds():
    assert "1024" in error_of("generate_text.py", "--tokens=2000")


def test_trace_a_run(tmp_path):
    output = output_of("trace_a_run.py", tmp_path)
    assert 'nodes=[MatMul "product", Add "sum", Relu "active"]' in output
    assert "sum is [[-1.0, 0.0, 1.0], [2.0, 3.0, 4.0]]" in output
    assert 'failed: Gather "y": index 5' in output
    assert json.loads((tmp_path / "profile.json").read_text())["traceEvents"]
    assert np.load(tmp_path / "00000-shares.input0.npy").tolist() == [[0, 0, 1], [2, 3, 4]]
    assert np.load(tmp_path / "failure-1" / "input1.npy").tolist() == [[5, 5, 5]]


def test_prefetch_a_table():
    assert re.findall(r"length=(\d+)", output_of("prefetch_a_table.py")) == ["16384", "4096"]


def test_find_overflow():
    assert output_of("find_overflow.py").splitlines() == [
        "y = [ 0. nan]",
        'overflow: True, invalid: True, first at Exp "powers"',
        "y = [[ 1. -1.]] with repairs []",
        "y = [[ 1. -1.]] with repairs ['loud']",
    ]


def test_choose_a_branch():
    assert re.findall(r"give (.*)", output_of("choose_a_branch.py")) == ["[0.0, 1.0]", "[1.5]", "[99.0]"]


def test_add_operators():
    assert output_of("add_operators.py").splitlines() == [
        "ordered = [1.0, 2.0, 3.0, 4.0]",
        "large = [4.0, 3.0]",
        "halved = [2.0, 0.5, 1.5, 1.0]",
    ]


def test_use_plugin(tmp_path):
    library = tmp_path / "running_max.so"
    assert "running_max.so" in error_of("use_plugin.py", library)
    options = ["-O2", "-shared", "-fPIC", "-I", EXAMPLES.parent / "include"]
    subprocess.run(["cc", *options, EXAMPLES / "plugin" / "running_max.c", "-o", library], check=True)
    assert output_of("use_plugin.py", library) == "[1.0, 3.0, 3.0, 5.0, 5.0]\n"
