"""The HTML report of a profile."""

import json
import re

import numpy as np
import onnx

import supple
from tests.python.built import command
from tests.python.graphs import parse

NAME = '</script><img src=x onerror="alert(1)">'
GRAPH = "g (float[n,8] x) => (float[n,8] y) <float zero = {0}> { a = Softmax(x)  b = Softmax(a)  e = Exp(b)  y = Div(e, zero) }"


def saved(folder):
    model = parse(GRAPH)
    model.graph.node[3].name = NAME
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def data_of(path):
    page = path.read_text()
    assert "<img" not in page and not re.search(r"(src|href)=\"?http", page)
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])


def test_the_command_writes_one_page_with_launches_memory_limits_and_faults(tmp_path):
    command(f"profile {saved(tmp_path)} --dim n=100 --seconds 0.01 --out {tmp_path}/report.html")
    data = data_of(tmp_path / "report.html")

    last_run = [data["launches"][event["launch"]] for event in data["events"]]
    assert [(launch["kernel"], len(launch["nodes"])) for launch in last_run] == [
        ("softmax", 1),
        ("softmax", 1),
        ("map", 2),
    ]
    assert {launch["calls"] for launch in last_run} == {data["runs"]}
    assert [event["live"] // 3200 for event in data["events"]] == [2, 3, 2]  # With the output.
    assert data["limits"]["operations"] > 0 and data["limits"]["bytes"] > 0
    assert data["status"]["faults"] == ["division by zero"] and "onerror" in data["status"]["first"]
    assert data["title"] == "model.onnx"


def test_a_profile_saves_one_after_its_model_has_gone(tmp_path):
    with supple.load(saved(tmp_path)) as model, model.profile() as profile:
        for _ in range(3):
            model.run({"x": np.ones((2, 8), np.float32)})
    profile.save(tmp_path / "report.html")
    data = data_of(tmp_path / "report.html")
    assert (data["runs"], len(data["events"]), data["status"]) == (3, 3, None)
