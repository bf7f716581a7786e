"""Printed pages for RapidOCR's three models, and the reading of what those give."""

import textwrap
from collections.abc import Sequence
from functools import cache

import numpy as np
import onnx
from PIL import Image, ImageDraw, ImageFont

from tools import models, samples
from tools.samples import Array, Feeds

FONT_SIZE = 22
MARGIN = 24
LINE_HEIGHT = 48  # as the recogniser and the classifier take a line

Box = tuple[int, int, int, int]  # left, top, right, bottom


def printed(width: int, height: int, first: int = 0) -> tuple[Image.Image, list[str]]:
    """A page and its lines, from sentence number `first` on. The detector needs multiples of 32."""
    text = " ".join(sentence for sentence in samples.sentences()[first:][:60] if sentence.isascii())
    tops = range(MARGIN, height - MARGIN - FONT_SIZE, 2 * FONT_SIZE)
    lines = textwrap.wrap(text, int((width - 2 * MARGIN) / (0.55 * FONT_SIZE)))[: len(tops)]
    page = Image.new("RGB", (width, height), "white")
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(FONT_SIZE)
    for top, line in zip(tops, lines, strict=True):
        draw.text((MARGIN, top), line, "black", font)
    return page, lines


def _pixels(image: Image.Image) -> Array:
    return np.asarray(image, dtype=np.float32).transpose(2, 0, 1) / 127.5 - 1


def page_feeds(*pages: Image.Image) -> Feeds:
    return {"x": np.ascontiguousarray([_pixels(page) for page in pages])}


def find_lines(probabilities: Array) -> list[Box]:
    """The boxes of one column of level lines, from the detector's map, which marks the core of each."""
    is_text = probabilities > 0.3
    edges = np.flatnonzero(np.diff(is_text.any(axis=1), prepend=False, append=False))
    boxes = []
    for top, bottom in edges.reshape(-1, 2).tolist():
        left, right = np.flatnonzero(is_text[top:bottom].any(axis=0))[[0, -1]].tolist()
        grown = (bottom - top) * 3 // 4
        boxes.append((left - grown, top - grown, right + grown, bottom + grown))
    return boxes


def line_feeds(lines: Sequence[Image.Image], width: int | None = None) -> Feeds:
    """Lines at the models' height, squeezed to `width`, or else padded to the widest."""
    sizes = [(width or line.width * LINE_HEIGHT // line.height, LINE_HEIGHT) for line in lines]
    batch = np.zeros((len(lines), 3, LINE_HEIGHT, max(sizes)[0]), dtype=np.float32)
    for row, line, size in zip(batch, lines, sizes, strict=True):
        row[:, :, : size[0]] = _pixels(line.resize(size))
    return {"x": batch}


@cache
def _alphabet() -> list[str]:
    metadata = {entry.key: entry.value for entry in onnx.load(models.path("ocr-recogniser")).metadata_props}
    return ["", *metadata["character"].splitlines(), " "]


def read(probabilities: Array) -> list[str]:
    """The text of each line, from the recogniser's output."""
    return [
        "".join(_alphabet()[label] for label in samples.ctc_labels(line)).strip() for line in probabilities
    ]
