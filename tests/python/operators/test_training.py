import numpy as np
import pytest
from onnx.parser import parse_model

import supple
from tests.python.operators.harness import case, cases, check, data, scalar

DOMAIN = "ai.onnx.preview.training"


def step(operator, accumulators, dtype=np.float32, **attributes):
    """Two tensors, at the first step and at a later one."""
    kinds = range(2 + accumulators)
    tensors = [data(*shape, low=kind, high=9, dtype=dtype) for kind in kinds for shape in [(2, 3), (4,)]]
    runs = ([np.array(0.1, dtype), scalar(number), *tensors] for number in (0, 3))
    return case(f"{DOMAIN}.{operator}", 1, *runs, outputs=2 + 2 * accumulators, **attributes)


@cases(
    step("Adagrad", 1, decay_factor=0.5, norm_coefficient=0.1, epsilon=0.25),
    step("Adam", 2, alpha=0.5, beta=0.75, epsilon=0.25, norm_coefficient=0.1, norm_coefficient_post=0.2),
    step("Adam", 2),
    step("Adagrad", 1, np.float64),
    *(
        step("Momentum", 1, alpha=0.5, beta=0.25, norm_coefficient=0.1, mode=mode)
        for mode in ("standard", "nesterov")
    ),
)
def test_optimizer_step(case):
    check(case)


def training_statistics(_, feeds):
    x, scale, bias, mean, variance = feeds.values()
    y = (x - x.mean(0)) / np.sqrt(x.var(0) + np.float32(1e-5)) * scale + bias
    return [y, (mean + 3 * x.mean(0)) / 4, (variance + 3 * x.var(0)) / 4, x.mean(0), x.var(0)]


@cases(
    case(
        "BatchNormalization",
        9,
        [data(5, 3), *(data(3, low=low) for low in range(4))],
        outputs=5,
        momentum=0.25,
        peer=training_statistics,
    )
)
def test_old_batch_normalization_saves_the_statistics_of_its_batch(case):
    check(case)


def differentiated(body, x_shape, w_shape):
    """`body` makes y from x and w. The gradient is of the sum of sin(y), so that each element counts anew."""
    inputs = f"float{list(x_shape)} x, float{list(w_shape)} w"
    gradient = f'dx, dw = {DOMAIN}.Gradient<xs=["x", "w"], y="z">(x, w)'
    header = f'<ir_version: 10, opset_import: ["" : 20, "{DOMAIN}" : 1]>'
    text = f"{header} g ({inputs}) => (z, dx, dw) {{ {body}  z = Sin(y)  {gradient} }}"
    return [
        supple.load(parse_model(each).SerializeToString()) for each in (text, text.replace("float", "double"))
    ]


UNARY = """Neg Reciprocal Sqrt Exp Log Erf Cos Tanh Atan Asin Acos Sigmoid Softplus Gelu Abs Relu LeakyRelu Floor
    Softmax LogSoftmax HardSigmoid Mish Transpose Flatten ReduceMax ReduceMean ReduceL2"""
IMAGE = (2, 2, 5, 4)


@pytest.mark.parametrize(
    ("body", "x_shape", "w_shape"),
    [
        *((f"d = Sub(x, w)  y = {name}(d)", (2, 3), (3,)) for name in UNARY.split()),
        *((f"y = {name}(x, w)", (2, 3), (2, 1)) for name in ("Mul", "Div", "Pow", "PRelu")),
        *((f"d = Sub(x, w)  y = {name}(d, w)", (2, 3), (3,)) for name in ("Max", "Min")),
        ("d = Add(w, w)  c = Less(x, d)  y = Where(c, x, w)", (2, 3), (3,)),
        ("y = MatMul(x, w)", (2, 2, 3), (3, 4)),
        ("y = Gemm<transB=1>(x, w)", (2, 3), (4, 3)),
        ("y = LayerNormalization(x, w, w)", (2, 3), (3,)),
        ("c = Concat<axis=0>(x, w)  a = Constant<value_int=0>()  y = CumSum<reverse=1>(c, a)", (2,), (3,)),
        ("i = Constant<value_ints=[1, 1, -3]>()  g = Gather(x, i)  y = Mul(g, w)", (3, 2), (2,)),
        ("a, b = Split<axis=1, num_outputs=2>(x)  y = Mul(b, w)", (2, 4), (2,)),
        ("y = Conv<pads=[1, 0, 0, 1], strides=[2, 1], group=2>(x, w)", IMAGE, (4, 1, 2, 2)),
        ("m = Mul(x, w)  y = MaxPool<kernel_shape=[2, 2], strides=[2, 1]>(m)", IMAGE, (4,)),
        (
            "m = Mul(x, w)  y = AveragePool<kernel_shape=[2, 3], strides=[2, 2], pads=[0, 1, 0, 0], ceil_mode=1>(m)",
            IMAGE,
            (4,),
        ),
        ("y = Identity(x)", (2,), (2,)),
    ],
)
def test_gradient_matches_finite_differences(body, x_shape, w_shape):
    single, double = differentiated(body, x_shape, w_shape)
    feeds = {"x": data(*x_shape, low=0.5, high=1), "w": data(*w_shape, low=0.1, high=0.45)}

    def total(name, step):
        wide = {key: value.astype(np.float64) for key, value in feeds.items()}
        return double.run(wide | {name: wide[name] + step}, outputs=["z"])["z"].sum()

    for name, x in feeds.items():
        steps = np.eye(x.size).reshape(-1, *x.shape) * 1e-6
        expected = np.reshape([(total(name, step) - total(name, -step)) / 2e-6 for step in steps], x.shape)
        np.testing.assert_allclose(single.run(feeds)[f"d{name}"], expected, rtol=1e-3, atol=1e-5)


def test_gradient_is_taken_where_its_inputs_say_and_again_of_itself():
    text = f"""<ir_version: 10, opset_import: ["" : 20, "{DOMAIN}" : 1]> g (float[n] x, float[n] at) => (slope, bend) {{
        h = Add(x, x)  s = Mul(h, h)  y = Mul(s, h)
        slope = {DOMAIN}.Gradient<xs=["h"], y="y">(at)
        bend = {DOMAIN}.Gradient<xs=["at"], y="slope">(at) }}"""

    outputs = supple.load(parse_model(text).SerializeToString()).run(
        {"x": np.float32([7, 7]), "at": np.float32([1, 2])}
    )

    assert {name: y.tolist() for name, y in outputs.items()} == {"slope": [3, 12], "bend": [6, 12]}


def test_gradient_refuses_what_it_cannot_differentiate():
    with pytest.raises(supple.UnsupportedError, match="the derivative of"):
        differentiated("d = Det(x)  y = Mul(d, w)", (2, 2), (1,))
