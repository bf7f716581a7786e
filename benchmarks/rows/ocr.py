"""RapidOCR's detector and recogniser, on pages of mixed sizes."""

from collections.abc import Iterator

from benchmarks import work
from benchmarks.result import Result
from benchmarks.runtimes import SUPPLE, Feeds
from benchmarks.timing import Settings, added, load_all, time_calls
from tools import models, pages
from tools.agreement import assert_loosely_agrees

SIZES = ((736, 352), (480, 640), (928, 224), (352, 480))
LINES_PER_CALL = 6  # as RapidOCR batches them, in order of width


def ocr(settings: Settings) -> Iterator[Result]:
    paths = [models.path(f"ocr-{part}") for part in ("detector", "recogniser")]
    detectors, recognisers = (load_all(path, settings) for path in paths)
    whole: list[Feeds] = []
    batches: list[Feeds] = []
    for index, size in enumerate(SIZES):
        page, _ = pages.printed(*size, first=20 * index)
        whole.append(pages.page_feeds(page))
        boxes = pages.find_lines(detectors[SUPPLE](whole[-1:])[0][0, 0])
        lines = sorted(map(page.crop, boxes), key=lambda line: line.width / line.height)
        batches += [
            pages.line_feeds(lines[at:][:LINES_PER_CALL]) for at in range(0, len(lines), LINES_PER_CALL)
        ]

    rounds = settings.rounds(4)
    finding = time_calls(detectors, whole, [whole] * rounds, assert_loosely_agrees)
    reading = time_calls(recognisers, batches, [batches] * rounds, assert_loosely_agrees)
    calls_per_page = len(batches) / len(whole)
    reading = {name: [cost * calls_per_page for cost in costs] for name, costs in reading.items()}
    done = [work.counted(paths[0], whole), work.counted(paths[1], batches).times(calls_per_page)]
    yield Result("RapidOCR, a page", added(finding, reading), target=2.5, work=done, calls_per_cost=2)
    yield Result("finding its lines", finding, work=done[:1])
    yield Result("reading them", reading, work=done[1:])
