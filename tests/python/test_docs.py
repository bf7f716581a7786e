"""The samples of the README and the docs run, and their links lead somewhere.

The pages on ONNX Runtime's API and on Ray are run by the tests of those.
"""

import re
import shlex
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import onnx
import pytest

import supple
from tests.python.built import BUILD
from tests.python.graphs import floats, parse
from tests.python.operators import harness

ROOT = Path(__file__).parents[2]
PAGES = {page.name: page for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]}

IDS = np.array([[1, 2, 0]])
X = np.ones((1, 16), np.float32)
PLAIN = """g (float[batch,sequence] x, int64 rate) => (float[batch,sequence] y, float[batch,sequence] logits) <int64 rate = {8000}> {
    attention = Exp(x)  shares = Softmax(attention)  r = Cast<to=1>(rate)  y = Mul(shares, r)  logits = Neg(x) }"""
TEXT = """g (int64[b,s] input_ids, int64[b,s] attention_mask) => (float[b,s,2] last_hidden_state, float[b,s,2] logits)
    <float[3,2] table = {1,2,3,4,5,6}, float low = {-1e38}, float zero = {0}, int64[1] one = {1}, int64[2] middle = {1,2}> {
    e = Gather(table, input_ids)  h = Unsqueeze(e, one)  k = Transpose<perm=[0,1,3,2]>(h)  s = MatMul(h, k)
    m = Cast<to=9>(attention_mask)  keep = Unsqueeze(m, middle)  bias = Where(keep, zero, low)  t = Add(s, bias)  p = Softmax(t)
    a = MatMul(p, h)  last_hidden_state = Squeeze(a, one)  logits = Neg(last_hidden_state) }"""
CACHE = """g (int64[1,s] input_ids, int64[1,t] "past_key_values.0.key") => (int64[1,u] "present.0.key") {
    "present.0.key" = Concat<axis=1>("past_key_values.0.key", input_ids) }"""
ABOVE = "g (float[n] x) => (float[m] y) { y = example.Above<limit=1.0>(x) }"
ASKING = 'g (float[n] x) => (int32 y) { y = ai.supple.Condition<function="by_length", reads=[0]>(x) }'
VALUES = """g (string[n] words, seq(float[m]) boxes, optional(float[k]) mask) => (string[n] same, int64 count, bool has) {
    same = Identity(words)  count = SequenceLength(boxes)  has = OptionalHasElement(mask) }"""

# The first of these words that a sample has tells which model it is about.
MODELS = {
    "past_key_values": CACHE,
    "input_ids": TEXT,
    "last_position": TEXT,
    "Above": ABOVE,
    "by_length": ASKING,
    "boxes": VALUES,
    "": PLAIN,
}
NAMES = {
    "np": np, "onnx": onnx, "supple": supple, "x": X, "feeds": {"x": X}, "buffer": np.empty_like(X), "first": floats(1), "second": floats(2, 3),
    "ids": IDS, "mask": np.sign(IDS), "prompt": IDS, "next_token": IDS[:, :1], "empty_cache": {"past_key_values.0.key": IDS[:, :0]},
}  # fmt: skip


def samples(language, but=()):
    return [
        pytest.param(code, id=f"{name}-{number}")
        for name, page in sorted(PAGES.items())
        if name not in but
        for number, code in enumerate(
            re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)
        )
    ]


def save_model(code):
    text = next(text for word, text in MODELS.items() if word in code)
    model = parse(text, opset=20)
    model.opset_import.append(onnx.helper.make_opsetid("example", 1))
    onnx.save(model, "model.onnx")
    return model


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("code", samples("python", but=["onnxruntime.md", "ray.md"]))
def test_python_sample_runs(code):
    names = dict(NAMES, model=save_model(code))
    if "supple.load" not in code and "model.graph" not in code:
        names["model"] = supple.load("model.onnx")
    if code.startswith("case("):
        names |= vars(harness)
    if "torch." in code:
        if "cuda:0" not in supple.devices():
            pytest.skip("this build has no CUDA device")
        names |= {
            "ids": supple.to_device(IDS, "cuda"),
            "torch": types.SimpleNamespace(from_dlpack=lambda x: x.__dlpack__()),
        }
    exec(code, names)


@pytest.mark.parametrize("code", samples("sh"))
def test_commands_of_a_sample_run(code):
    save_model(code)
    np.save("input.npy", X)
    (Path() / "include").symlink_to(ROOT / "include")
    (Path() / "examples").symlink_to(ROOT / "examples")
    programs = {"supple": BUILD / "cli" / "supple", "cc": "cc"}
    for program, *arguments in (shlex.split(line, comments=True) for line in code.splitlines()):
        if program == "make":
            subprocess.run(
                ["make", "--dry-run", "--old-file=build", "-C", ROOT, *arguments],
                check=True,
                capture_output=True,
            )
        elif program in programs or arguments[0].startswith("examples/"):
            quick = ["--seconds", "0.01"] if arguments[0] in ("bench", "profile") else []
            subprocess.run(
                [programs.get(program, sys.executable), *arguments, *quick], check=True, capture_output=True
            )
        else:  # What installs, builds or measures has a `make` target that runs it.
            assert re.match(
                r"(\S*/)?(pip install|cmake|python -m (pip|benchmarks|supple.onnxruntime)) ",
                f"{program} {shlex.join(arguments)} ",
            )


@pytest.mark.parametrize(("language", "compiler"), [("c", "cc -std=c99"), ("cpp", "c++ -std=c++23")])
def test_the_samples_in_c_and_cpp_run(language, compiler):
    """Those of operators.md are excerpts of the source."""
    save_model("")
    headers = {"c": ["stdio.h", "supple/supple.h"], "cpp": ["algorithm", "supple/supple.hpp"]}[language]
    setting = (
        'const std::vector<float> values(16); auto model = supple::Model::load("model.onnx");'
        if language == "cpp"
        else ""
    )
    blocks = [
        re.sub(r"#include.*", "", sample.values[0]) for sample in samples(language, but=["operators.md"])
    ]
    source = (
        "".join(f"#include <{header}>\n" for header in headers)
        + f"int main(void) {{ {setting} {{ {'} {'.join(blocks)} }} }}"
    )
    Path(f"samples.{language}").write_text(source)
    library = BUILD / "src" / "api"
    flags = [f"-I{ROOT / 'include'}", f"-L{library}", f"-Wl,-rpath,{library}", "-lsupple"]
    subprocess.run([*compiler.split(), f"samples.{language}", *flags], check=True)
    assert blocks and subprocess.run("./a.out", capture_output=True, check=True).stderr == b""


@pytest.mark.parametrize("name", sorted(PAGES))
def test_links_lead_to_files_and_headings(name):
    prose = re.sub(r"```.*?```", "", PAGES[name].read_text(), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = PAGES[name].parent / path if path else PAGES[name]
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], (
                path,
                anchor,
            )
