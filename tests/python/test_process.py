"""What takes a process of its own to see."""

import subprocess
import sys
from pathlib import Path

import pytest

import supple
from tests.python.graphs import floats, load

SINES = """g (int64 trips, float[64] x) => (float[64] y) {
    y = Loop(trips, , x) <body = b (int64 i, bool c, float[64] h) => (bool d, float[64] k) { d = Identity(c)  k = Sin(h) }> }"""


def in_a_process(code):
    start = (
        "import os, signal, threading, time\nimport numpy as np\nfrom tests.python.test_process import *\n"
    )
    root = Path(__file__).parents[2]
    result = subprocess.run(
        [sys.executable, "-c", start + code], cwd=root, capture_output=True, text=True, timeout=120
    )
    assert result.returncode == 0, result.stderr


def slow_to_lower(count):
    """Has to lower a variant for the feeds, whose two `n` differ."""
    nodes = " ".join(f"v{i + 1} = Sin(v{i})" for i in range(count))
    model = load(f"g (float[n] v0, float[n] u) => (float[n] y) {{ {nodes}  y = Add(v{count}, u) }}")
    return model, {"v0": floats(1, 2), "u": floats(1)}


@pytest.mark.parametrize("trips", [1, 2**62])
def test_interpreter_exits_while_a_daemon_thread_runs(trips):
    in_a_process(f"""
model = load(SINES)
def serve():
    while True:
        model.run({{"trips": np.array({trips}), "x": np.ones(64, np.float32)}})
for _ in range(3):
    threading.Thread(target=serve, daemon=True).start()
time.sleep(0.2)""")


def test_child_forked_while_another_thread_lowers_can_run():
    in_a_process("""
model, feeds = slow_to_lower(50_000)
threading.Thread(target=model.run, args=(feeds,)).start()
time.sleep(0.03)
if os.fork() == 0:
    signal.alarm(60)
    model.run(feeds)
    os._exit(0)
assert os.wait()[1] == 0, "the child hung"
""")


def test_memory_of_one_huge_call_is_freed_by_calls_of_another_kind():
    in_a_process("""
model = load('''g (int64 trips, float[n] x) => (float y, float z) {
    l = Loop(trips, , x) <body = b (int64 i, bool c, float[n] h) => (bool d, float[n] k) { d = Identity(c)  k = Neg(h) }>
    y = ReduceSum<keepdims=0>(l)  z = Neg(y) }''')
megabytes = lambda: int(Path("/proc/self/statm").read_text().split()[1]) // 256
before = megabytes()
model.run({"trips": 2, "x": np.ones(25_000_000, np.float32)}, outputs=["y"])
for _ in range(2000):
    model.run({"trips": 2, "x": floats(1)})
assert megabytes() - before < 50, megabytes() - before""")


@pytest.mark.parametrize("node", ["Expand(x, s)", "Reshape(x, s)", "Tile(x, s)", "ConstantOfShape(s)"])
def test_a_long_list_of_sizes_is_refused_in_little_memory(node):
    in_a_process(f"""
peak = lambda: int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) // 1024
before = peak()
with pytest.raises(supple.Error, match="8192|repeats"):
    model = load("g (float[n] x, int64[8192] s) => (float y) {{ y = {node} }}")
    model.run({{"x": floats(1), "s": np.ones(8192, np.int64)}})
assert peak() - before < 200, peak() - before""")


def test_idle_workspace_does_not_fail_a_run_that_fits_the_limit():
    in_a_process("""
model = load('''g (int64[1] s, float[1] x) => (float y) <int64 zero = {0}> {
    e = Expand(x, s)  a = Exp(e)  c = CumSum(a, zero)  y = ReduceSum<keepdims=0>(c) }''', memory_limit=300 << 20)
feeds = {"s": [25_000_000], "x": floats(0)}
model.run(feeds)
model.context().run(feeds)""")


def test_timeout_holds_while_a_variant_is_lowered():
    model, feeds = slow_to_lower(20_000)
    with pytest.raises(supple.DeadlineError):
        model.run(feeds, timeout=0.001)
