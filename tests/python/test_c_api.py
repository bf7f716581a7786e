import json
import subprocess
from pathlib import Path

import onnx

import supple
from tests.python.built import BUILD
from tests.python.graphs import parse

HERE = Path(__file__).parent
MODEL = """g (float[n] x, string[2] words, float[n] h) => (float[n] y, string[2] twice, float[n] g) {
    y = Div(x, h)  twice = StringConcat(words, words)  g = Add(x, h) }"""


def test_a_c_program_loads_runs_carries_watches_and_gets_errors(tmp_path):
    model = parse(MODEL, opset=20)
    onnx.helper.set_model_props(model, {"purpose": "testing"})
    onnx.save(model, tmp_path / "model.onnx")
    library = BUILD / "src" / "api"
    flags = [
        "-std=c99",
        "-pedantic",
        "-Wall",
        "-Werror",
        f"-I{HERE.parents[1] / 'include'}",
        f"-L{library}",
        f"-Wl,-rpath,{library}",
    ]
    subprocess.run(["cc", HERE / "c_api_checks.c", *flags, "-lsupple", "-o", tmp_path / "checks"], check=True)

    result = subprocess.run(
        ["./checks", "model.onnx", "trace.json"], cwd=tmp_path, capture_output=True, text=True
    )

    assert (result.returncode, result.stderr, result.stdout) == (0, "", supple.__version__ + "\n")
    assert json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
