"""Small integer tensors are followed as sizes, which must never change what they mean."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import supple
from tests.python.graphs import floats, load

EITHER = """y = If(c) <then_branch = t () => (float[1] p) { p = Neg(x) },
                       else_branch = e () => (float[1] q) { q = Abs(x) }>"""
SLICES = "<int64[1] zero = {0}, int64[1] one = {1}, int64[1] end = {9223372036854775807}>"


def test_uint64_inputs_past_int64_keep_their_values():
    model = load(f"g (uint64 a, uint64 b, float[1] x) => (float[1] y) {{ c = Equal(a, b)  {EITHER} }}")
    assert model.run({"a": np.uint64(2**63 + 1), "b": np.uint64(2**63 + 2), "x": floats(1)})["y"] == 1


def test_hash_that_wraps_gives_one_value_as_a_size_and_as_an_output():
    model = load("""g (int64[1] seed, float[n] x) => (int64[1] m, float[k] y)
        <int64[1] factor = {6364136223846793005}, int64[1] five = {5}, int64[1] zero = {0}> {
        h = Mul(seed, factor)  m = Mod(h, five)  y = Slice(x, zero, m) }""")
    out = model.run({"seed": [2], "x": np.ones(6, np.float32)})
    assert len(out["y"]) == out["m"][0] == 4


def test_int64_that_wraps_may_decide_a_branch():
    model = load(f"""g (int64 a, int64 b, float[1] x) => (float[1] y) <int64 zero = {{0}}> {{
        s = Mul(a, b)  c = Less(s, zero)  {EITHER} }}""")
    assert model.run({"a": 2, "b": 6364136223846793005, "x": floats(1)})["y"] == -1


def test_hash_of_a_shape_wraps_as_it_does_unoptimized():
    text = """g (float[n] x) => (int64[1] y) <int64[1] factor = {6364136223846793005}, int64[1] seven = {7}> {
        s = Shape(x)  h = Mul(s, factor)  y = Mod(h, seven) }"""
    feeds = {"x": floats(1, 1)}
    assert load(text).run(feeds)["y"] == load(text, optimize=False).run(feeds)["y"]


def test_length_of_a_small_mask_makes_no_variant():
    model = load(f"""g (float[n] x, int64[n] mask) => (float[m] y, float[n] z) {SLICES} {{
        length = ReduceSum(mask)  y = Slice(x, zero, length)  z = Neg(x) }}""")
    for n in 3 * list(range(1, 60)):
        model.run({"x": np.ones(n, np.float32), "mask": np.ones(n, np.int64)}, outputs=["y"])
    assert model.statistics()["variants_lowered"] <= 4


def test_refused_first_call_does_not_choose_the_program_of_later_ones():
    text = """g (float[b,2] past, float[b,2] x) => (float[b,2] present) <float[2,2] w = {1,2,3,4}> {
        p = MatMul(x, w)  s = Add(p, past)  present = Relu(s) }"""

    def kernels(first_batch):
        model = load(text)
        context = model.context(carry={"present": "past"})
        x = np.ones((2, 2), np.float32)
        with contextlib.suppress(supple.RunError):
            context.run({"past": np.ones((first_batch, 2), np.float32), "x": x})
        with model.trace() as trace:
            context.run({"past": x, "x": x})
        return [line.split()[0] for line in trace.lines if not line.startswith("region")]

    assert kernels(3) == kernels(2)


def test_threads_that_push_out_each_others_variants_all_get_their_results():
    model = load(
        f"g (float[n] x, int64[1] d) => (float[m] y) {SLICES} {{ y = Slice(x, zero, end, zero, d) }}"
    )
    x = np.arange(99, dtype=np.float32)

    def work(seed):
        for step in np.random.default_rng(seed).integers(1, 2000, 500):
            np.testing.assert_array_equal(model.run({"x": x, "d": step[None]})["y"], x[::step])

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(work, range(16)))


def test_a_long_chain_of_guards_does_not_overflow_the_stack():
    nodes = " ".join(f"v{i + 1} = Slice(v{i}, one, end)" for i in range(40_000))
    model = load(f"g (float[n] v0) => (float[m] v40000) {SLICES} {{ {nodes} }}")
    assert model.run({"v0": np.ones(40_005, np.float32)})["v40000"].shape == (5,)
