import re
from pathlib import Path

import ray.serve

from tools import models

PAGE = Path(__file__).parents[3] / "docs" / "ray.md"


def test_the_samples_in_the_docs_run(cluster, tmp_path, monkeypatch):
    (tmp_path / "minilm.onnx").symlink_to(models.path("minilm"))
    monkeypatch.chdir(tmp_path)
    names = {}
    try:
        exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)), names)
    finally:
        ray.serve.shutdown()
    assert len(names["rows"]) == 2 and names["result"].get_response()["model_name"] == "minilm"
