import mmap
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

import supple
from tests.python.graphs import parse

MIB = 1 << 20


def prefetching(declared="uint8[n]", **attributes):
    model = parse(f"g ({declared} x) => (int64 size) {{ size = Size(x) }}")
    model.graph.node.insert(
        0, helper.make_node("Prefetch", ["x"], [], "ahead", domain="ai.supple", **attributes)
    )
    return supple.load(model.SerializeToString())


def untouched(size):
    return np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE, mmap.PROT_READ), np.uint8)


def huge(*case):
    """Only the CPU takes an untouched input without copying it."""
    return pytest.param(*case, marks=pytest.mark.cpu_only)


def requests(model, x, device="cpu"):
    """The length, the offset and the bytes issued of each prefetch."""
    with model.trace() as trace:
        assert model.run({"x": x})["size"] == x.size
    text = "\n".join(trace.lines)
    found = re.findall(r"^prefetch length=(\d+) source=(0x\w+) issued=(\d+) .*stream=\d", text, re.M)
    start = x.ctypes.data if device == "cpu" else int(re.search(r" inputs=\[address=(\w+)", text)[1], 16)
    return [(int(length), int(source, 16) - start, int(issued)) for length, source, issued in found]


@pytest.mark.parametrize(
    ("size", "attributes", "length"),
    [
        (100, {}, 100),
        (100, {"offset": 99}, 1),
        (100, {"offset": 10, "max_size": 30}, 30),
        (100, {"offset": 10, "max_size": 0}, 90),
        (121 * MIB, {}, 120 * MIB),
        huge((4 << 30) + 50, {"offset": 10}, 120 * MIB),
        huge(5 << 30, {"offset": 10, "max_size": 1 << 40}, (5 << 30) - 10),
        huge(5 << 30, {"offset": (4 << 30) + 1, "max_size": 1 << 40}, (1 << 30) - 1),
    ],
)
def test_covers_what_is_left_up_to_the_most(size, attributes, length, device):
    ((seen, offset, issued),) = requests(prefetching(**attributes), untouched(size), device)
    assert (seen, offset) == (length, attributes.get("offset", 0))
    assert issued == length if length <= 100 else 0 < issued <= 64 * MIB


def test_takes_its_size_from_each_runs_shape_and_type():
    model = prefetching("double[n,3]", offset=8)
    assert [requests(model, np.zeros((n, 3)))[0][0] for n in (1, 5, 1)] == [16, 112, 16]


@pytest.mark.parametrize("declared", ["uint8[n]", "uint8[100]"])
@pytest.mark.parametrize("offset", [100, -1, 2**62])
def test_an_offset_outside_the_tensor_fails_the_run(declared, offset):
    model = prefetching(declared, offset=offset)
    with pytest.raises(supple.RunError, match=rf'Prefetch "ahead": offset {offset} is outside \[0, 100\)'):
        model.run({"x": untouched(100)})


def test_an_empty_tensor_is_left_alone():
    assert requests(prefetching(offset=5), np.zeros(0, np.uint8)) == []


def traced_with_prefetch(text, feeds, carry=None):
    model = parse(text)
    model.graph.node[0].ClearField("output")
    model = supple.load(model.SerializeToString())
    with model.trace() as trace:
        model.context(carry).run(feeds)
    return trace.lines


def test_copies_neither_a_packed_weight_nor_a_growing_cache():
    text = "g (float[n,2] x) => (float[n,2] y) <float[2,2] w = {1,2,3,4}> { q = ai.supple.Prefetch(w)  y = MatMul(x, w) }"
    lines = traced_with_prefetch(text, {"x": [[1, 2]]})
    assert lines[0].endswith("weight_size=16") and lines[-2].startswith("prefetch length=16")

    text = "g (float[2,n] s, float[2,1] x) => (float[2,m] t) { q = ai.supple.Prefetch(s)  t = Concat<axis=1>(s, x) }"
    lines = traced_with_prefetch(text, {"s": np.ones((2, 50), np.float32), "x": [[1], [1]]}, {"t": "s"})
    assert [line.split()[0] for line in lines[-2:]] == ["prefetch", "copy"] and "launches=2" in lines[0]


def test_a_later_version_of_the_domain_is_refused():
    model = parse("g (float[1] x) => (int32[8] s) { s = ai.supple.GetFloatStatus() }")
    model.opset_import[2].version = 2
    with pytest.raises(supple.UnsupportedError, match="only version 1"):
        supple.load(model.SerializeToString())


@pytest.mark.cpu_only
def test_the_compiler_has_kept_the_instructions():
    """A prefetch changes no value, so nothing else can tell."""
    library = re.search(r"/\S+/libsupple\.so\S*", Path("/proc/self/maps").read_text())[0]
    listing = subprocess.check_output(
        ["objdump", "--disassemble=_ZN6supple8prefetchEPKvm", library], text=True
    )
    assert re.search(r"\t(prefetcht1|prfm)\s", listing)
