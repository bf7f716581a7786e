"""When regions become CUDA graphs, and what those survive."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import supple
from tests.python.gpu.emulator import count, counting
from tests.python.gpu.support import Twins, assert_same, modes, on_gpu, random

CHAIN = "g (float[n,m] x, float[m] b) => (float[n,m] y) { s = Softmax(x)  t = Add(s, b)  y = LogSoftmax(t) }"
BRANCHES = """g (float[n,m] x) => (float[n,m] y) {
    a = Softmax(x)  n = Neg(x)  b = Softmax(n)  c = LogSoftmax(x)  s = Add(a, b)  y = Mul(s, c) }"""
DECODER = """g (float[1,2,1,16] q, float[1,2,1,16] k, float[1,2,1,16] v, float[1,2,t,16] past_k, float[1,2,t,16] past_v)
    => (float[1,2,1,16] y, float[1,2,u,16] present_k, float[1,2,u,16] present_v) {
    present_k = Concat<axis=2>(past_k, k)  present_v = Concat<axis=2>(past_v, v)
    kt = Transpose<perm=[0,1,3,2]>(present_k)  s = MatMul(q, kt)  p = Softmax(s)  y = MatMul(p, present_v) }"""


def feeds(rows, columns=8, seed=0):
    return {"x": random(rows, columns, seed=seed), "b": random(columns, seed=seed + 1)}


def test_a_shape_is_launched_directly_once_and_then_replayed():
    twins = Twins(CHAIN)
    with twins.gpu.trace() as trace:
        for seed in range(3):
            twins.check(**feeds(3, seed=seed))
    assert modes(trace) == ["direct", "replayed", "replayed"]


def test_shapes_with_the_same_grids_share_a_graph():
    twins = Twins(CHAIN)
    with twins.gpu.trace() as trace:
        for rows, columns in [(4, 8), (3, 8), (2, 7), (4, 8), (3, 5)]:
            twins.check(**feeds(rows, columns))
    assert modes(trace) == ["direct"] + 4 * ["replayed"]


def test_a_graph_is_built_again_when_the_workspace_has_moved():
    twins = Twins(CHAIN)
    with twins.gpu.trace() as trace:
        for rows in (2, 2, 3000, 2, 2):
            twins.check(**feeds(rows))
    assert modes(trace) == ["direct", "replayed", "direct", "replayed", "replayed"]


def test_inputs_and_outputs_move_freely_between_replays():
    twins = Twins(CHAIN)
    calls = [feeds(5, seed=seed) for seed in range(4)]
    kept = [{name: supple.to_device(x, "cuda") for name, x in call.items()} for call in calls]
    outputs = [twins.gpu.run(call)["y"] for call in kept]
    for call, y in zip(calls, outputs, strict=True):
        assert_same({"y": y.numpy()}, twins.cpu.run(call))


@pytest.mark.emulated
def test_a_replay_is_one_upload_and_one_graph_and_building_it_runs_nothing_twice():
    model = on_gpu(CHAIN)
    runs = []
    for seed in range(3):
        with counting() as counts:
            model.run(feeds(3, seed=seed))
        runs.append(counts)
    assert [run["kernels_run"] for run in runs] == [4, 4, 4]
    assert [run["instantiations"] for run in runs] == [0, 1, 0]
    assert (runs[2]["kernel_launches"], runs[2]["graph_launches"]) == (1, 1)
    assert (runs[2]["copies"], runs[2]["allocations"]) == (1, 0)


@pytest.mark.emulated
def test_a_new_shape_compiles_nothing():
    model = on_gpu(CHAIN)
    with counting() as counts:
        for rows, columns in [(1, 1), (700, 3), (2, 5000)]:
            model.run(feeds(rows, columns))
    assert counts["module_loads"] == 0


def test_independent_branches_run_side_by_side():
    twins = Twins(BRANCHES)
    twins.check(x=random(3, 8))
    with twins.gpu.trace() as trace:
        twins.check(x=random(3, 8, seed=1))
    assert int(re.search(r"mode=replayed streams=(\d)", "\n".join(trace.lines))[1]) > 1


@pytest.mark.emulated
def test_graphs_and_their_memory_are_bounded():
    model = on_gpu(
        "g (float[n,m] x) => (float[n,1] y) <int64[1] a = {1}> { s = Softmax(x)  y = ReduceSum(s, a) }"
    )
    shapes = [(1 << i, 1 << j) for i in range(13) for j in range(13 - i)]

    def built():
        with counting() as counts:
            for shape in shapes:
                for _ in range(2):
                    model.run({"x": np.zeros(shape, np.float32)})
        return counts["instantiations"], count("live_bytes")

    built()
    (again, before), (_, after) = built(), built()
    assert again > 0  # Some were pushed out.
    assert after <= before


@pytest.mark.emulated
def test_one_graph_serves_a_whole_generation():
    twins = Twins(DECODER)
    contexts = [model.context(carry={"present_*": "past_*"}) for model in (twins.gpu, twins.cpu)]

    def step(seed, **more):
        call = {name: random(1, 2, 1, 16, seed=3 * seed + i) for i, name in enumerate("qkv")} | more
        assert_same(*(context.run(call) for context in contexts))

    step(0, past_k=random(1, 2, 3, 16), past_v=random(1, 2, 3, 16, seed=1))
    with counting() as counts:
        for seed in range(1, 140):
            step(seed)
    assert counts["instantiations"] == 1
    assert counts["graph_launches"] == 139
    np.testing.assert_array_equal(*(context.state["past_k"] for context in contexts))


def test_replays_draw_anew_and_the_same_numbers_as_the_cpu():
    twins = Twins(
        "g (float[n] x) => (float[n] y) { a = RandomUniformLike(x)  b = RandomUniformLike(x)  y = Sub(a, b) }",
        seed=7,
    )
    with twins.gpu.trace() as trace:
        draws = [tuple(twins.check(x=random(9))["y"]) for _ in range(4)]
    assert len(set(draws)) == 4
    assert modes(trace)[1:] == 3 * ["replayed"]


def test_threads_each_have_their_own_stream_and_graphs():
    twins = Twins(BRANCHES)

    def job(seed):
        for rows in (1, 40, 1, 40, 7):
            twins.check(x=random(rows, 8, seed=seed))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(job, range(8)))


@pytest.mark.emulated
def test_an_input_that_gives_a_shape_is_read_on_the_host():
    twins = Twins(
        "g (float[n] x, int64[2] shape) => (float[a,b] y) { r = Reshape(x, shape)  y = Softmax(r) }"
    )
    twins.check(x=random(6), shape=np.array([2, 3]))
    with counting() as counts:
        twins.gpu.run({"x": random(6), "shape": np.array([3, 2])})
    assert counts["copies"] == 1  # The output.
