"""Loops and branches on values that the GPU holds."""

import threading

import numpy as np
import pytest

import supple
from tests.python.gpu.emulator import counting
from tests.python.gpu.support import Twins, on_gpu, random
from tests.python.graphs import floats

GROWTH = """g (int64 most, float[2] x, float limit) => (float[2] y, float[2] z, float[n,2] seen, int64[n] trips)
    <bool go = {1}, float one = {1}> {
    y, z, seen, trips = Loop(most, go, x, x) <body = b (int64 i, bool c, float[2] u, float[2] v)
        => (bool more, float[2] u2, float[2] v2, float[2] e, int64 k) {
        u2 = Identity(v)  v2 = Add(u, one)  e = Neg(u)  k = Identity(i)
        top = ReduceMax<keepdims=0>(v2)  more = Less(top, limit) }> }"""
SIGN = """g (float[n] x) => (float[n] y) <float zero = {0}> {
    s = ReduceSum<keepdims=0>(x)  up = Greater(s, zero)
    y = If(up) <then_branch = t () => (float[n] a) { a = Softmax(x) }, else_branch = e () => (float[n] b) { b = Neg(x) }> }"""
COLLATZ = """g (int64 start, int64 most) => (int64 y, int64[n] path) <bool go = {1}, int64 one = {1}, int64 two = {2}, int64 three = {3}> {
    y, path = Loop(most, go, start) <body = b (int64 i, bool c, int64 x) => (bool more, int64 next, int64 e) {
        rest = Mod(x, two)  odd = Equal(rest, one)
        next = If(odd) <then_branch = t () => (int64 a) { m = Mul(x, three)  a = Add(m, one) },
                        else_branch = f () => (int64 h) { h = Div(x, two) }>
        more = Greater(next, one)  e = Identity(next) }> }"""


@pytest.mark.parametrize("optimize", [True, False])
def test_a_loop_ends_where_it_would_on_the_cpu(optimize):
    twins = Twins(GROWTH, optimize=optimize)
    assert "on the device after its first trip" in twins.gpu.inspect()
    for most, limit in [(0, 9), (1, 9), (4, 99), (5, 99), (99, 3), (99, 4), (1000, 70), (131, 99), (9, 0)]:
        twins.check(most=np.array(most), x=floats(0, 1), limit=np.float32(limit))


@pytest.mark.emulated
def test_a_loop_needs_the_host_only_when_its_stacks_grow():
    model = on_gpu(GROWTH)
    with counting() as counts:
        assert len(model.run({"most": 10**9, "x": [0, 1], "limit": 101})["trips"]) == 199
    assert counts["graph_launches"] == 3  # Room for 64, 128 and 256 trips.


def test_a_branch_is_taken_on_the_device():
    twins = Twins(SIGN)
    assert "on the device" in twins.gpu.inspect() and "read slot" not in twins.gpu.inspect()
    for x in [(1, 2), (1, -2), (3, 2), (-1, 0, -1), (5, 0, 1)]:
        twins.check(x=floats(*x))


@pytest.mark.emulated
def test_a_branch_that_has_come_before_does_not_wait_for_the_device():
    model = on_gpu(SIGN)
    model.run({"x": [1, 2]})
    with counting() as counts:
        model.run({"x": [1, -2]})
    assert counts["copies"] == 1  # The output.


def test_a_loop_with_a_branch_inside_stays_on_the_device():
    twins = Twins(COLLATZ)
    assert "read slot" not in twins.gpu.inspect()
    assert len(twins.check(start=np.array(27), most=np.array(1000))["path"]) == 111
    twins.check(start=np.array(6), most=np.array(7))


def test_branches_of_different_sizes_are_left_to_the_host():
    twins = Twins("""g (float[n] x) => (float[m] y) <float zero = {0}> {
        s = ReduceSum<keepdims=0>(x)  up = Greater(s, zero)
        v = If(up) <then_branch = t () => (float[a] a) { a = Concat<axis=0>(x, x) }, else_branch = e () => (float[n] b) { b = Neg(x) }>
        y = Softmax(v) }""")
    for x in [(1, 2), (1, -2), (3, 2), (-3, 2)]:
        twins.check(x=floats(*x))


def test_a_branch_that_cannot_run_fails_only_when_it_is_taken():
    model = on_gpu("""g (float[n] x, float[m] z) => (float[k] y) <float zero = {0}> {
        s = ReduceSum<keepdims=0>(x)  up = Greater(s, zero)
        y = If(up) <then_branch = t () => (float[a] a) { a = Add(x, z) }, else_branch = e () => (float[n] b) { b = Neg(x) }> }""")
    for _ in range(3):
        assert model.run({"x": [-1, -2], "z": [1, 2, 3]})["y"].tolist() == [1, 2]
    with pytest.raises(supple.RunError, match="Add"):
        model.run({"x": [1, 2], "z": [1, 2, 3]})


def test_a_recurrent_cell_runs_at_any_length():
    twins = Twins("""g (float[t,2,3] x, float[1,16,3] w, float[1,16,4] r) => (float[t,1,2,4] y, float[1,2,4] h) {
        y, h = LSTM<hidden_size=4>(x, w, r) }""")
    for steps in (1, 6, 7, 20):
        twins.check(x=random(steps, 2, 3), w=random(1, 16, 3, seed=1), r=random(1, 16, 4, seed=2))


ENDLESS = """g (float[1] x, float limit) => (float[1] y) <bool go = {1}, float one = {1}> {
    y = Loop(, go, x) <body = b (int64 i, bool c, float[1] h) => (bool more, float[1] g) {
        g = Add(h, one)  top = ReduceMax<keepdims=0>(g)  more = Less(top, limit) }> }"""


def test_a_timeout_or_a_cancellation_stops_a_loop_on_the_device():
    context = on_gpu(ENDLESS).context()
    with pytest.raises(supple.DeadlineError):
        context.run({"x": [0], "limit": np.inf}, timeout=0.05)
    assert context.run({"x": [0], "limit": 12})["y"] == 12

    timer = threading.Timer(0.05, context.cancel)
    timer.start()
    with pytest.raises(supple.RunError, match="cancelled"):
        context.run({"x": [0], "limit": np.inf})
    timer.join()
    assert context.run({"x": [0], "limit": 13})["y"] == 13


def test_a_failure_inside_a_loop_ends_it_and_names_its_node():
    model = on_gpu("""g (float[n] x, int64 most) => (float y) <bool go = {1}, float zero = {0}> {
        y = Loop(most, go, zero) <body = b (int64 i, bool c, float h) => (bool more, float g) {
            more = Identity(c)  picked = Gather(x, i)  g = Add(h, picked) }> }""")
    with pytest.raises(supple.RunError, match=r'"picked".*index 9 is outside \[-9, 9\)'):
        model.run({"x": np.ones(9, np.float32), "most": 10**15})
    assert model.run({"x": np.ones(9, np.float32), "most": 9})["y"] == 9
