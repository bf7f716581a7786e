"""Kernels are compiled all the way to the code of real GPUs, which the emulated one loads but cannot run."""

import pytest

from tests.python.gpu.support import in_new_process

pytestmark = pytest.mark.emulated

KINDS = """g (float[n,4,h,w] x, float[4,4,3,3] f, double[n,k] d, int64[n,1] i, int64[1] k) => (float[a,b] pooled, float[c,e,g,j] attended,
        double[n,n] squares, double[n,k] sums, int64[n,1] best, double[n,k] placed, double[n,k] added, double[n,l] top, int64[2,m] found,
        int32[n,1] drawn, float[n,4,h,w] normal, int64[r] counted, int32[8] status, double[k,n] turned, int64[4] shape)
    <int64 zero = {0}, int64 one = {1}, float[1] scale = {2}> {
    = ai.supple.ClearFloatStatus()  = ai.supple.Prefetch(x)
    c = Conv(x, f)  p = MaxPool<kernel_shape=[2,2]>(c)  flat = Flatten(p)  pooled = LogSoftmax(flat)
    xt = Transpose<perm=[0,1,3,2]>(x)  s = MatMul(x, xt)  w = Softmax(s)  attended = MatMul(w, x)
    turned = Transpose(d)  squares = MatMul(d, turned)  sums = CumSum(d, one)  best = ArgMax<axis=1>(d)
    e = GatherElements<axis=1>(d, i)  placed = ScatterElements<axis=1>(d, i, e)
    added = ScatterElements<axis=1, reduction="add">(d, i, e)  top, places = TopK(d, k)  found = NonZero(d)
    drawn = Multinomial(d)  normal = LayerNormalization(x, scale)  size = Size(d)  counted = Range(zero, size, one)
    shape = Shape(x)  status = ai.supple.GetFloatStatus() }"""


@pytest.mark.parametrize("gpu", ["8.0", "9.0"])
def test_every_kind_of_kernel_compiles(gpu):
    program = in_new_process(
        f"from tests.python.graphs import load; print(load({KINDS!r}, device='cuda').inspect())",
        SUPPLE_EMULATED_GPU=gpu,
    )
    kinds = "map copy write iota prefetch gather reduce accumulate softmax normalize matmul conv pool attention settle "
    kinds += "get_float_status clear_float_status locate top search scatter random"
    assert set(kinds.split()) <= {line.split()[0] for line in program.splitlines() if line.strip()}


@pytest.mark.parametrize(
    ("name", "precision", "gpu"),
    [
        ("silero", None, "8.0"),
        ("magika", "bfloat16", "8.0"),
        ("minilm", None, "9.0"),
        ("minilm", "float16", "9.0"),
        *(
            pytest.param(name, "float16", "9.0", marks=pytest.mark.exported)
            for name in ("bert", "resnet", "gpt2", "smollm")
        ),
    ],
)
def test_the_fused_kernels_of_real_models_compile(name, precision, gpu):
    program = in_new_process(
        f"""
        import supple
        from tools import models
        print(supple.load(models.path({name!r}), device="cuda", precision={precision!r}).inspect())""",
        SUPPLE_EMULATED_GPU=gpu,
    )
    assert "matmul" in program
