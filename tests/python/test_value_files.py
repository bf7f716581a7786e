"""Strings, narrow types and containers on the command line."""

import json

import numpy as np
import onnx
import pytest

from tests.python.built import command
from tests.python.graphs import parse

WORDS = np.array([["", "größe", "🙂"], ["a\x1b", "b c", "d"]])


@pytest.fixture
def save(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda text: onnx.save(parse(text, 23), "model.onnx")


@pytest.mark.parametrize("x", [WORDS, np.asfortranarray(WORDS), WORDS.astype(">U9"), np.char.encode(WORDS)])
def test_strings_pass_through_npy_files(save, x):
    save("g (string[2, 3] x, string end) => (string[2, 3] y) { y = StringConcat(x, end) }")
    np.save("x.npy", x)
    assert 'y: string [2, 3] "!"' in command("run model.onnx x=x.npy end=! --out out")
    np.testing.assert_array_equal(np.load("out/y.npy"), np.char.add(WORDS, "!"))


def test_narrow_numbers_are_given_and_written_wide(save):
    save("g (int4 x) => (float8e5m2 y) { y = Cast<to = 19>(x) }")
    command("run model.onnx x=-7 --out out")
    np.testing.assert_array_equal(np.load("out/y.npy"), np.float32(-7), strict=True)
    assert "cannot hold 8" in command("run model.onnx x=8", succeeds=False)


def test_a_sequence_is_a_file_for_each_tensor(save):
    save("""g (seq(float) s, optional(float) o) => (seq(float) y, optional(float) p) {
        y = Identity(s)
        p = Identity(o)
    }""")
    np.save("a.npy", np.float32([1, 2]))
    np.save("b.npy", np.float32([[3]]))
    assert "s: sequence(float32)" in command("inspect model.onnx")
    y, p = json.loads(command("run model.onnx s=a.npy s=b.npy --out out --json"))["outputs"]
    assert (y["first"], p["dtype"]) == ([[1, 2], [3]], None)
    assert [np.load(f"out/y{part}.npy").tolist() for part in ("", ".0", ".1")] == [2, [1, 2], [[3]]]
    assert command("run model.onnx s= o=5") == "y: sequence [0]\np: float32 [] 5\n"
    assert "cannot be made up" in command("bench model.onnx", succeeds=False)
