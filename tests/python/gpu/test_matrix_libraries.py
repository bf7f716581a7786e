import numpy as np
import pytest

from tests.python.built import BUILD
from tests.python.gpu.matrix_support import TYPES, Pair, integers
from tests.python.gpu.support import in_new_process

STAND_IN = BUILD / "tests" / "python" / "gpu" / "libcublasLt.so.13"

# Only what lies wholly in the workspace can go to a library.
LAYER = """layer ({0}[rows, {1}] x, {0}[rows, {2}] z) => ({0}[] y) {{
    a = Abs(x)
    skip = Softmax(z)
    {3}
    y = Softmax(result)
}}"""

CONTEST = """
    import ctypes, time
    import numpy as np
    from tests.python.gpu.matrix_support import Pair, integers

    library = ctypes.CDLL({path!r})
    library.stand_in_latest_call.restype = ctypes.c_char_p
    library.stand_in_fill_with({filling})
    model = Pair({text!r}, dict(w=integers("float16", 512, 256), bias=integers("float16", 256))).gpu
    feeds = dict(x=integers("float16", 520, 512), z=integers("float16", 520, 256))
    own = model.run(feeds)["y"]
    for _ in range(8):
        model.run(feeds)

    def is_adopted():
        return not np.array_equal(model.run(feeds)["y"], own)

    def is_dropped():
        return library.stand_in_calls() > 0 and library.stand_in_descriptors() == 0

    deadline = time.monotonic() + 60
    while not is_dropped() and not is_adopted():
        assert time.monotonic() < deadline
        time.sleep(0.2)
    print("adopted" if is_adopted() else "dropped", library.stand_in_latest_call().decode())
"""


GEMM = "product = Gemm(a, w, bias)  sum = Add(skip, product)  result = Relu(sum)"
SPELT = "product = MatMul(a, w)  biased = Add(bias, product)  result = Add(biased, skip)"
GELU = 'product = Gemm(a, w, bias)  result = Gelu<approximate = "tanh">(product)'


@pytest.mark.emulated
@pytest.mark.parametrize(
    ("nodes", "filling", "verdict", "epilogue"),
    [(GEMM, 0xFF, "adopted", "6 added"), (GEMM, 0, "dropped", "6 added"), (SPELT, 0, "adopted", "4 added")],
    ids=["relu keeps nan", "relu loses nan", "no relu"],
)
def test_a_faster_library_is_adopted_unless_it_loses_nan(nodes, filling, verdict, epilogue):
    text = LAYER.format("float16", 512, 256, nodes)
    printed = in_new_process(CONTEST.format(path=str(STAND_IN), filling=filling, text=text))
    assert printed == f"{verdict} 512x256/512 transposed 512x520/512 256x520/256 epilogue {epilogue}\n"


def check_through_contests(pair, **feeds):
    """Whoever wins them, and whenever, the sums of small integers are the same."""
    own = pair.check(1e-2, **feeds)
    for _ in range(1000):
        np.testing.assert_allclose(pair.gpu.run(feeds)["y"].astype("f"), own.astype("f"), atol=1e-2)


@pytest.mark.hardware
@pytest.mark.parametrize("element", ["float", "float16", "bfloat16"])
@pytest.mark.parametrize("nodes", [GEMM, SPELT, GELU])
def test_products_stay_right_through_their_contests(element, nodes):
    weights = {
        "w": (integers("float", 1024, 768) / 64).astype(TYPES[element]),
        "bias": integers(element, 768),
    }
    pair = Pair(LAYER.format(element, 1024, 768, nodes), weights)
    check_through_contests(pair, x=integers(element, 4096, 1024), z=integers(element, 4096, 768))


@pytest.mark.hardware
@pytest.mark.parametrize("element", ["float", "float16", "bfloat16"])
def test_convolutions_stay_right_through_their_contests(element):
    text = f"""block ({element}[n, 128, h, w] x) => ({element}[] y) {{
        a = MaxPool<kernel_shape = [2, 2]>(x)
        c = Conv<pads = [1, 1, 1, 1]>(a, filter, bias)
        s = Add(c, a)
        r = Relu(s)
        y = MaxPool<kernel_shape = [2, 2]>(r)
    }}"""
    pair = Pair(text, {"filter": integers(element, 128, 128, 3, 3), "bias": integers(element, 128)})
    check_through_contests(pair, x=integers(element, 16, 128, 29, 31))
