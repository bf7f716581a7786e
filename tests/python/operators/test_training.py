import numpy as np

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
