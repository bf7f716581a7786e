import numpy as np
import pytest

import supple
from tests.python.graphs import floats, load, parse

pytestmark = pytest.mark.parametrize("optimize", [True, False])


def test_a_branch_on_data_may_change_the_size(optimize):
    model = load(
        """g (float[n] x) => (float[m] y) <float zero = {0}> {
        s = ReduceSum<keepdims=0>(x)  c = Less(zero, s)
        v = If(c) <then_branch = t () => (float[m] a) { a = Concat<axis=0>(x, x) },
                   else_branch = e () => (float[n] b) { b = Neg(x) }>
        y = Add(v, s) }""",
        optimize=optimize,
    )
    for x, y in [([1, 2], [4, 5, 4, 5]), ([-1], [0]), ([3], [6, 6])]:
        assert model.run({"x": x})["y"].tolist() == y
    assert model.statistics()["variants_lowered"] == 1


def test_a_branch_on_data_may_change_the_rank(optimize):
    model = load(
        """g (float[n] x) => (int64[r] shape, float[] y) <float zero = {0}, int64[1] axis = {0}> {
        s = ReduceSum<keepdims=0>(x)  c = Less(zero, s)
        v = If(c) <then_branch = t () => (float[1,n] a) { a = Unsqueeze(x, axis) },
                   else_branch = e () => (float[n] b) { b = Identity(x) }>
        y = Mul(v, s)  shape = Shape(v) }""",
        optimize=optimize,
    )
    for x, shape, y in [([1, 2], [1, 2], [[3, 6]]), ([-2], [1], [4]), ([1, 1, 1], [1, 3], [[3, 3, 3]])] * 2:
        outputs = model.run({"x": x})
        assert (outputs["shape"].tolist(), outputs["y"].tolist()) == (shape, y)


@pytest.mark.parametrize("fault", ["Gather(table, nine)", "Add(table, three)", "Softmax<axis=5>(table)"])
@pytest.mark.parametrize("condition", ["Identity(flag)", "Less(zero, x)"])
def test_only_a_branch_that_is_taken_can_fail(optimize, fault, condition):
    model = load(
        f"""g (float x, bool flag) => (float[k] y)
            <float zero = {{0}}, float[2] table = {{1,2}}, int64[1] nine = {{9}}, float[3] three = {{1,2,3}}> {{
        c = {condition}
        y = If(c) <then_branch = t () => (float[k] a) {{ a = {fault} }},
                   else_branch = e () => (float[2] b) {{ b = Mul(table, x) }}> }}""",
        optimize=optimize,
    )
    with pytest.raises(supple.RunError, match=fault[:3]):
        model.run({"x": 1, "flag": True})
    assert model.run({"x": -1, "flag": False})["y"].tolist() == [-1, -2]


def test_a_loop_with_no_trips_cannot_fail(optimize):
    model = load(
        """g (int64 trips, float[n] x, int64[1] i) => (float[1] y, float[t,1] all) <float[1] zero = {0}> {
        y, all = Loop(trips, , zero) <body = b (int64 t, bool c, float[1] h) => (bool d, float[1] k, float[1] e) {
            d = Identity(c)  e = Gather(x, i)  k = Add(h, e) }> }""",
        optimize=optimize,
    )
    outputs = model.run({"trips": 0, "x": [5], "i": [9]})
    assert (outputs["y"].tolist(), outputs["all"].shape) == ([0], (0, 1))
    assert model.run({"trips": 3, "x": [5], "i": [0]})["all"].tolist() == [[5]] * 3


def test_a_loop_leaves_early_and_plans_a_steady_body_once(optimize):
    model = load(
        """g (float[1] x) => (float[1] y, float[t,1] all) <bool go = {1}, float[1] limit = {1000}> {
        y, all = Loop(, go, x) <body = b (int64 t, bool c, float[1] h) => (bool[1] d, float[1] k, float[1] e) {
            k = Add(h, h)  d = Less(k, limit)  e = Identity(h) }> }""",
        optimize=optimize,
    )
    assert model.run({"x": floats(300)})["all"].tolist() == [[300], [600]]
    plans = model.statistics()["plans_built"]
    outputs = model.run({"x": floats(1)})
    assert (outputs["y"].tolist(), outputs["all"].ravel().tolist()) == ([1024], [2**i for i in range(10)])
    assert model.statistics()["plans_built"] == plans + 1  # For the copy of the longer stack.


def test_a_loop_state_may_change_its_rank(optimize):
    model = load(
        """g (int64 trips, float[2] x) => (float[] y) <int64[1] axis = {0}> {
        v = Loop(trips, , x) <body = b (int64 t, bool c, float[] h) => (bool d, float[] k) {
            d = Identity(c)  k = Unsqueeze(h, axis) }>
        y = Neg(v) }""",
        optimize=optimize,
    )
    for trips in [2, 0, 3, 2]:
        np.testing.assert_array_equal(
            model.run({"trips": trips, "x": [1, 2]})["y"], floats(-1, -2)[(None,) * trips], strict=True
        )


def test_nested_loops_slice_by_their_trip_numbers(optimize):
    model = load(
        """g (float[n] x) => (float[n] y) <int64[1] zero = {0}, int64[1] one = {1}, float none = {0}> {
        n = Size(x)
        y = Loop(n, ) <body = outer (int64 i, bool c) => (bool d, float total) {
            d = Identity(c)  end = Add(i, one)  head = Slice(x, zero, end)  m = Size(head)
            total = Loop(m, , none) <body = inner (int64 j, bool c2, float s) => (bool d2, float s2) {
                d2 = Identity(c2)  e = Gather(head, j)  s2 = Add(s, e) }> }> }""",
        optimize=optimize,
    )
    for size in [4, 1, 200]:
        x = np.arange(size, dtype=np.float32)
        np.testing.assert_array_equal(model.run({"x": x})["y"], x.cumsum())


def test_a_scan_output_must_keep_its_shape(optimize):
    model = load(
        """g (int64 trips, float[n] x) => (float[m] y, float[t,k] all) {
        y, all = Loop(trips, , x) <body = b (int64 t, bool c, float[k] h) => (bool d, float[j] g, float[k] e) {
            d = Identity(c)  g = Concat<axis=0>(h, h)  e = Identity(h) }> }""",
        optimize=optimize,
    )
    with pytest.raises(supple.RunError, match=r"\[2\] in trip 1, but was float32 \[1\]"):
        model.run({"trips": 2, "x": [1]})


def test_scans_backwards_along_any_axis(optimize):
    model = load(
        """g (float[n] start, float[n,t] x) => (float[n] last, float[n,t] y) {
        last, y = Scan(start, x) <num_scan_inputs=1, scan_input_axes=[-1], scan_input_directions=[1],
            scan_output_axes=[1], scan_output_directions=[1],
            body = b (float[n] s, float[n] e) => (float[n] s2, float[n] o) { s2 = Add(s, e)  o = Identity(s2) }> }""",
        optimize=optimize,
    )
    for shape in [(2, 3), (1, 1), (3, 0)]:
        x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
        outputs = model.run({"start": np.zeros(shape[0], np.float32), "x": x})
        np.testing.assert_array_equal(outputs["y"], x[:, ::-1].cumsum(1)[:, ::-1], strict=True)
        np.testing.assert_array_equal(outputs["last"], x.sum(1))


def test_an_input_of_unknown_rank_gets_a_variant_for_each(optimize):
    graph = parse("g (float[n] x) => (float[n] y) { y = Softmax<axis=-1>(x) }")
    graph.graph.input[0].type.tensor_type.ClearField("shape")
    model = supple.load(graph.SerializeToString(), optimize=optimize)
    for shape in [(2,), (3, 4), (5,), (1, 4)]:
        np.testing.assert_allclose(
            model.run({"x": np.ones(shape, np.float32)})["y"], np.full(shape, 1 / shape[-1])
        )
    assert (model.inputs[0].shape, model.statistics()["variants_lowered"]) == (None, 2)


@pytest.mark.parametrize("axes", ["Identity(given)", "Cast<to=7>(real)"], ids=["input", "computed"])
def test_axes_may_arrive_with_the_run_and_variants_stay_bounded(optimize, axes):
    model = load(
        f"""g (float[a,b,c,d] x, int64[k] given) => (float[] y) {{
        real = Cast<to=1>(given)  axes = {axes}  y = ReduceSum<keepdims=0>(x, axes) }}""",
        optimize=optimize,
    )
    x = np.arange(120, dtype=np.float32).reshape(2, 3, 4, 5)
    pairs = [(i, j) for i in range(-4, 4) for j in range(-4, 4) if i % 4 != j % 4]
    for chosen in [(0,), (-1,), *pairs, (0,), *pairs]:
        np.testing.assert_array_equal(
            model.run({"x": x, "given": list(chosen)})["y"], x.sum(chosen), strict=True
        )


def test_a_shape_computed_by_kernels_binds_new_sizes(optimize):
    model = load(
        """g (float[n] x, float[1] rows) => (float[a,b] y) <int64[1] rest = {-1}> {
        whole = Cast<to=7>(rows)  shape = Concat<axis=0>(whole, rest)  r = Reshape(x, shape)  y = Transpose(r) }""",
        optimize=optimize,
    )
    x = np.arange(12, dtype=np.float32)
    for rows in [2, 3, 12, 2]:
        np.testing.assert_array_equal(model.run({"x": x, "rows": [rows]})["y"], x.reshape(rows, -1).T)
    assert model.statistics()["variants_lowered"] == 1


def test_trip_counter_has_the_rank_that_the_body_declares(optimize):
    model = load(
        """g (int64 trips, bool go) => (int64[n,1] y) {
        y = Loop(trips, go) <body = b (int64[1] i, bool c) => (bool d, int64[1] k) { d = Identity(c)  k = Identity(i) }> }""",
        optimize=optimize,
    )
    assert model.run({"trips": 3, "go": True})["y"].shape == (3, 1)


def test_scan_output_keeps_its_rank_with_no_trips_though_the_body_resumes(optimize):
    model = load(
        """g (int64 trips, float[2,2] x, float[1] axis) => (float[n,2] y) {
        y = Loop(trips, ) <body = b (int64 i, bool c) => (bool d, float[2] k) {
            d = Identity(c)  a = Cast<to=7>(axis)  k = ReduceSum<keepdims=0>(x, a) }> }""",
        optimize=optimize,
    )
    assert model.run({"trips": 0, "x": np.ones((2, 2), np.float32), "axis": floats(1)})["y"].ndim == 2


def test_scan_whose_body_takes_its_axes_from_an_input_runs_backwards(optimize):
    model = load(
        """g (float[n,2,2] x, int64[1] axes) => (float[n,2] y) {
        y = Scan(x) <num_scan_inputs = 1, scan_output_directions = [1],
                     body = b (float[2,2] r) => (float[2] k) { k = ReduceSum<keepdims=0>(r, axes) }> }""",
        optimize=optimize,
    )
    assert model.run({"x": np.ones((3, 2, 2), np.float32), "axes": [1]})["y"].shape == (3, 2)


def test_loops_with_growing_states_nest_twenty_deep(optimize):
    node = "k0 = Concat<axis=0>(h0, x)"
    for i in range(20):
        node = f"""k{i + 1} = Loop(trips, , x) <body = b (int64 i{i}, bool c{i}, float[n] h{i})
            => (bool d{i}, float[m] k{i}) {{ d{i} = Identity(c{i})  {node} }}>"""
    model = load(f"g (int64 trips, float[1] x) => (float[n] k20) {{ {node} }}", optimize=optimize)
    assert model.run({"trips": 1, "x": floats(1)})["k20"].shape == (2,)
