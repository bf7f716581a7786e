"""The speed results as an SVG bar chart."""

import math
from collections.abc import Sequence
from html import escape

from benchmarks.result import Line
from benchmarks.table import digits

WIDTH, LEFT, RIGHT, TOP, STEP = 900, 350, 830, 64, 26
MET, MISSED, INK, GRID = "#2a7f9e", "#d9822b", "#24292f", "#d8dee4"


def _text(x: float, y: float, content: str, anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}" fill="{INK}">{escape(content)}</text>'


def _rule(x: float, top: float, bottom: float, colour: str, width: int = 1) -> str:
    return f'<path d="M{x:.1f} {top}V{bottom}" stroke="{colour}" stroke-width="{width}"/>'


def chart(lines: Sequence[Line]) -> str:
    """Bars start at parity on a logarithmic axis, so that twice as fast and half as fast look alike."""
    bars = [(line, line.result.target) for line in lines if line.result.figure == "speed"]
    targeted = [(line, target) for line, target in bars if target is not None]
    powers = [math.log2(value) for line, target in targeted for value in (line.result.value, target, 1)]
    first, last = math.floor(min(powers)), max(1, math.ceil(max(powers)))
    bottom = TOP + STEP * len(targeted)

    def position(speed: float) -> float:
        return LEFT + (RIGHT - LEFT) * (math.log2(speed) - first) / (last - first)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 16}"'
        ' font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        _text(16, 24, "Speed as a multiple of the faster peer's. Ticks mark targets; orange bars miss them."),
    ]
    for power in range(first, last + 1):
        x = position(2**power)
        parts += [_rule(x, TOP - 4, bottom, GRID), _text(x, TOP - 10, f"{2**power:g}x", "middle")]
    for index, (line, target) in enumerate(targeted):
        y, speed = TOP + index * STEP, line.result.value
        start, end = sorted((position(1), position(speed)))
        colour = MET if line.result.met else MISSED
        parts += [
            _text(LEFT - 12, y + 17, f"{line.row}: {line.result.workload}", "end"),
            f'<rect x="{start:.1f}" y="{y + 5}" width="{end - start:.1f}" height="16" fill="{colour}"/>',
            _rule(position(target), y + 2, y + 24, INK, 2),
            _text(WIDTH - 12, y + 17, f"{digits(speed)}x", "end"),
        ]
    return "\n".join([*parts, "</svg>\n"])
