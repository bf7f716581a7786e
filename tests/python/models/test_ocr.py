"""RapidOCR's detector, classifier and recogniser, which Paddle2ONNX exported."""

import pytest

from tests.python.models.comparison import Comparison
from tools import pages
from tools.agreement import LOOSE_TOLERANCE

pytestmark = pytest.mark.exported


@pytest.fixture(scope="module")
def detector():
    return Comparison("ocr-detector")


@pytest.fixture(scope="module")
def classifier():
    return Comparison("ocr-classifier")


@pytest.fixture(scope="module")
def recogniser():
    return Comparison("ocr-recogniser", LOOSE_TOLERANCE)


@pytest.fixture(scope="module")
def found(detector):
    """The lines that the detector finds on a page, and the text that was printed there."""
    page, text = pages.printed(640, 256)
    (probabilities,) = detector.check(pages.page_feeds(page)).values()
    return [page.crop(box) for box in pages.find_lines(probabilities[0, 0])], text


def test_reads_a_page(found, recogniser):
    lines, text = found
    (probabilities,) = recogniser.check(pages.line_feeds(lines)).values()
    assert pages.read(probabilities) == text


def test_tells_which_lines_are_upside_down(found, classifier):
    words = [line.crop((0, 0, 4 * line.height, line.height)) for line in found[0][:2]]
    (scores,) = classifier.check(
        pages.line_feeds([*words, *(each.rotate(180) for each in words)], 192)
    ).values()
    assert scores.argmax(axis=1).tolist() == [0, 0, 1, 1]


def test_pages_of_changing_sizes(detector):
    shapes = [(1, 480, 320), (2, 224, 96), (1, 160, 608), (1, 736, 736)]
    calls = [
        [pages.printed(width, height, 9 * row)[0] for row in range(batch)] for batch, width, height in shapes
    ]
    detector.check_in_turn([pages.page_feeds(*each) for each in calls])


@pytest.mark.parametrize("name", ["classifier", "recogniser"])
def test_lines_of_changing_widths(request, found, name):
    shapes = [(1, 320), (3, 97), (1, 16), (5, 192), (2, 1201)]
    calls = [pages.line_feeds(found[0][:count], width) for count, width in shapes]
    request.getfixturevalue(name).check_in_turn(calls)


def test_recogniser_against_float64(found, recogniser):
    recogniser.check_against_float64([pages.line_feeds([line], 1201) for line in found[0]])


def test_unoptimized(found, detector, classifier, recogniser):
    detector.check_unoptimized(pages.page_feeds(pages.printed(224, 96)[0]))
    classifier.check_unoptimized(pages.line_feeds(found[0][:2], 192))
    recogniser.check_unoptimized(pages.line_feeds(found[0][:2]))
