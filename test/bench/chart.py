"""Draws each query's times as dots on a logarithmic axis, in SVG."""

import html
import math
from collections.abc import Mapping, Sequence

WIDTH, HEIGHT = 860, 360
LEFT, RIGHT, TOP, BOTTOM = 64, 16, 64, 32
COLOURS = ["#d55e00", "#0072b2", "#009e73", "#cc79a7", "#666666", "#e69f00"]


def text(x: float, y: float, content: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{html.escape(content)}</text>'


def dot(x: float, y: float, series: int) -> str:
    return f'<circle cx="{x:.0f}" cy="{y:.0f}" r="5" fill="{COLOURS[series % len(COLOURS)]}"/>'


def draw(title: str, names: Sequence[str], seconds: Mapping[str, Mapping[str, float]]) -> str:
    """`seconds` has the times of the named contenders for each label on the horizontal axis."""
    decades = [math.log10(time * 1000) for times in seconds.values() for time in times.values()]
    low, high = math.floor(min(decades)), math.floor(max(decades)) + 1

    def height_of(decade: float) -> float:
        return HEIGHT - BOTTOM - (decade - low) / (high - low) * (HEIGHT - TOP - BOTTOM)

    shapes = ['<rect width="100%" height="100%" fill="white"/>', text(LEFT, 22, title, "start")]
    for series, name in enumerate(names):
        x = LEFT + 120 * series
        shapes += [dot(x + 5, 42, series), text(x + 15, 46, name, "start")]
    for decade in range(low, high + 1):
        y = height_of(decade)
        shapes.append(f'<path d="M{LEFT} {y:.0f}H{WIDTH - RIGHT}" stroke="#ddd"/>')
        shapes.append(text(LEFT - 6, y + 4, f"{10**decade:g} ms", "end"))
    for position, (label, times) in enumerate(seconds.items()):
        centre = LEFT + (position + 0.5) * (WIDTH - LEFT - RIGHT) / len(seconds)
        shapes.append(text(centre, HEIGHT - 12, label))
        for name in reversed(list(times)):
            shapes.append(dot(centre, height_of(math.log10(times[name] * 1000)), names.index(name)))
    size = f'width="{WIDTH}" height="{HEIGHT}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *shapes, "</svg>\n"])
