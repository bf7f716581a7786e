import json

import pytest

from tests.python.models.comparison import Comparison
from tools import models, samples

pytestmark = pytest.mark.exported


@pytest.fixture(scope="module", params=["resnet", "resnet-torchscript"])
def resnet(request):
    return Comparison(request.param)


def photos(*shapes):
    return [samples.photo_feeds(*shape, first=index) for index, shape in enumerate(shapes)]


def test_recognises_a_cat_and_a_coffee(resnet):
    logits = resnet.check(samples.photo_feeds(2, 224, 224))["logits"]
    labels = json.loads(resnet.path.with_name("config.json").read_text())["id2label"]
    cat, coffee = (labels[str(best)] for best in logits.argmax(axis=1))
    assert models.PHOTOS[:2] == ("chelsea.png", "coffee.png")
    assert "cat" in cat
    assert coffee == "espresso"


def test_changing_sizes(resnet):
    resnet.check_in_turn(photos((1, 224, 224), (1, 97, 301), (3, 160, 128), (1, 385, 383), (5, 64, 65)))


def test_sizes_that_shrink_to_one_pixel(resnet):
    resnet.check_in_turn(photos((1, 32, 32), (2, 7, 200), (1, 1, 1)))


def test_several_threads(resnet):
    resnet.check_from_threads(photos((1, 224, 224), (2, 96, 128), (1, 131, 77), (3, 64, 64)))


def test_unoptimized(resnet):
    resnet.check_unoptimized(samples.photo_feeds(2, 96, 113))
