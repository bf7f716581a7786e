"""Times tree ensembles beside ONNX Runtime: `python -m benchmarks.trees`."""

import argparse
import functools
import timeit
from collections.abc import Callable, Iterator
from typing import Any

import lightgbm
import numpy as np
import onnx
import onnxmltools
import onnxruntime
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn.ensemble import RandomForestClassifier

import supple
from tools.agreement import assert_agrees

FEATURES = 30


def models() -> Iterator[tuple[str, onnx.ModelProto]]:
    x = np.random.default_rng(0).normal(size=(3000, FEATURES)).astype(np.float32)
    signal = np.sin(x[:, :10] * x[:, 10:20]).sum(1) + x[:, 20:].sum(1) / 2
    types = [("X", FloatTensorType([None, FEATURES]))]
    boosted = xgboost.XGBClassifier(n_estimators=200, max_depth=6).fit(x, signal > 0)
    yield "XGBoost, 200 trees of depth 6", onnxmltools.convert_xgboost(boosted, initial_types=types)
    leafy = lightgbm.LGBMRegressor(n_estimators=200, verbose=-1).fit(x, signal)
    yield "LightGBM, 200 trees of 31 leaves", onnxmltools.convert_lightgbm(leafy, initial_types=types)
    forest = RandomForestClassifier(50, random_state=0).fit(x, np.digitize(signal, [-1, 1]))
    yield (
        "Random forest, 50 full trees, 3 classes",
        skl2onnx.to_onnx(forest, x[:1], options={"zipmap": False}),
    )


def seconds_per_call(run: Callable[[Any], object], feeds: list[Any]) -> float:
    return min(timeit.repeat(lambda: [run(feed) for feed in feeds], number=1, repeat=7)) / len(feeds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    threads = parser.parse_args().threads
    onnxruntime.disable_telemetry_events()
    onnxruntime.set_default_logger_severity(4)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads

    print(f"| Model | Rows | Supple | ONNX Runtime {onnxruntime.__version__} |\n|---|---|---|---|")
    for name, model in models():
        ours = supple.load(model.SerializeToString(), threads=threads)
        peer = onnxruntime.InferenceSession(model.SerializeToString(), options)
        for rows in (1, 10_000):
            # Each call has new rows, or the processor would learn one row's branches by heart.
            batches = np.random.default_rng(1).normal(size=(max(1000 // rows, 1), rows, FEATURES))
            feeds = [{"X": x} for x in batches.astype(np.float32)]
            assert_agrees([*ours.run(feeds[0]).values()][-1], peer.run(None, feeds[0])[-1], name)
            runs = (ours.run, functools.partial(peer.run, None))
            times = (f"{seconds_per_call(run, feeds) * 1e6:,.1f} us" for run in runs)
            print(f"| {name} | {rows:,} | {' | '.join(times)} |")


if __name__ == "__main__":
    main()
