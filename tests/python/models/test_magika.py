import json
from pathlib import Path

import pytest

from tests.python.models.comparison import Comparison
from tools import models, samples


@pytest.fixture(scope="module")
def magika():
    return Comparison("magika")


def batches(*sizes):
    files = samples.files(sum(sizes))
    return [samples.magika_feeds([files.pop(0) for _ in range(size)]) for size in sizes]


def test_names_the_type_of_each_file(magika):
    config = models.path("magika", "config.json")
    scores = magika.check(samples.magika_feeds([Path(models.__file__), samples.SPEECH, config]))
    labels = json.loads(config.read_text())["target_labels_space"]
    assert [labels[best] for best in scores["target_label"].argmax(axis=1)] == ["python", "wav", "json"]


def test_changing_batches(magika):
    magika.check_in_turn(batches(1, 5, 2, 64, 1, 17))


def test_several_threads(magika):
    magika.check_from_threads(batches(1, 3, 8, 2, 1, 5))


def test_unoptimized(magika):
    magika.check_unoptimized(*batches(3))
