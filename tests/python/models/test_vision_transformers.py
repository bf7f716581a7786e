"""ViT, which names a picture, and DETR, which finds the things in it."""

import json

import numpy as np
import pytest

from tests.python.models.comparison import Comparison
from tools import samples

pytestmark = pytest.mark.exported


@pytest.fixture(scope="module")
def vit():
    return Comparison("vit")


@pytest.fixture(scope="module", params=["detr", "detr-fused"])
def detr(request):
    return Comparison(request.param)


def labels(model):
    return json.loads(model.path.with_name("config.json").read_text())["id2label"]


def masked_photos(batch, height, width, first=0):
    mask = np.ones((batch, height, width), dtype=np.int64)
    mask[1:, :, width // 2 :] = 0
    return samples.photo_feeds(batch, height, width, first) | {"pixel_mask": mask}


def test_vit_recognises_a_cat_and_a_coffee(vit):
    logits = vit.check(samples.photo_feeds(2, 224, 224))["logits"]
    cat, coffee = (labels(vit)[str(best)] for best in logits.argmax(axis=1))
    assert "cat" in cat
    assert coffee == "espresso"


def test_vit_on_changing_batches(vit):
    vit.check_in_turn([samples.photo_feeds(batch, 224, 224, first=2) for batch in (1, 3)])


def test_detr_finds_the_cup_and_the_spoon(detr):
    outputs = detr.check(masked_photos(1, 400, 600, first=1))
    scores = np.exp(outputs["logits"][0])
    scores = (scores / scores.sum(axis=1, keepdims=True))[:, :-1]  # The last class is "nothing".
    sure = np.flatnonzero(scores.max(axis=1) > 0.9)
    centres = {
        labels(detr)[str(scores[query].argmax())]: outputs["pred_boxes"][0, query, :2] for query in sure
    }
    assert {"cup", "spoon"} <= set(centres)
    assert (centres["cup"] < centres["spoon"]).all()  # The spoon lies lower, and to the right.


def test_detr_on_changing_sizes(detr):
    detr.check_in_turn([masked_photos(*shape) for shape in [(1, 225, 301), (3, 96, 160), (1, 20, 30)]])


def test_detr_unoptimized(detr):
    detr.check_unoptimized(masked_photos(2, 70, 99))
