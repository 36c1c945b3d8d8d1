"""Small charts as inline SVG. All text is escaped here."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape

import numpy as np

WIDTH = 640
_COLOURS = (
    "#2f6fb7",
    "#e07b1a",
    "#2e9b57",
    "#cf3f47",
    "#8a5fc2",
    "#8c5a44",
    "#d65fae",
    "#8f9422",
    "#1aa6b7",
    "#59626e",
)
_FAINT = "#b9bfc7"
_NAMES_WIDTH = 190
_ROW_HEIGHT = 22
_MOST_CHARACTERS = 26


def colour(index: int) -> str:
    return _FAINT if index < 0 else _COLOURS[index % len(_COLOURS)]


def _svg(height: float, shapes: Iterable[str]) -> str:
    return f'<svg viewBox="0 0 {WIDTH} {height:.0f}" role="img">{"".join(shapes)}</svg>'


def _text(x: float, y: float, text: str, anchor: str = "start") -> str:
    short = text if len(text) <= _MOST_CHARACTERS else text[: _MOST_CHARACTERS - 1] + "…"
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(short)}<title>{escape(text)}</title></text>'


def _positions(values: Sequence[float], low: float, high: float, start: float, end: float) -> list[float]:
    return [start + (value - low) / ((high - low) or 1) * (end - start) for value in values]


def legend(names: Sequence[str]) -> str:
    items = (f'<span><i style="background:{colour(n)}"></i>{escape(name)}</span>' for n, name in enumerate(names))
    return f'<p class="legend">{"".join(items)}</p>'


def bars(rows: Sequence[tuple[str, float, str]], coloured: bool = False) -> str:
    """A bar for each (name, value, caption)."""
    lengths = _positions([value for _, value, _ in rows], 0, max(value for _, value, _ in rows), 0, WIDTH - 360)
    shapes = []
    for number, ((name, _, caption), length) in enumerate(zip(rows, lengths, strict=True)):
        top, fill = number * _ROW_HEIGHT, colour(number if coloured else 0)
        shapes += [
            _text(_NAMES_WIDTH - 8, top + 15, name, "end"),
            f'<rect x="{_NAMES_WIDTH}" y="{top + 3}" width="{length:.1f}" height="15" rx="2" fill="{fill}"/>',
            _text(_NAMES_WIDTH + length + 6, top + 15, caption),
        ]
    return _svg(len(rows) * _ROW_HEIGHT, shapes)


def intervals(rows: Sequence[tuple[str, float, float, float, bool]]) -> str:
    """A dot and a line for each (name, low, value, high, whether it stands out)."""
    least, most = min(row[1] for row in rows), max(row[3] for row in rows)
    shapes = []
    for number, (name, low, value, high, stands_out) in enumerate(rows):
        left, middle, right = _positions([low, value, high], least, most, _NAMES_WIDTH, WIDTH - 170)
        y, fill = number * _ROW_HEIGHT + 11, colour(0 if stands_out else -1)
        shapes += [
            _text(_NAMES_WIDTH - 8, y + 4, name, "end"),
            f'<path d="M{left:.1f} {y}H{right:.1f}" stroke="{fill}" stroke-width="3"/>',
            f'<circle cx="{middle:.1f}" cy="{y}" r="5" fill="{fill}"/>',
            _text(WIDTH - 158, y + 4, f"{value:.3g} ({low:.3g} to {high:.3g})"),
        ]
    return _svg(len(rows) * _ROW_HEIGHT, shapes)


def lines(series: Mapping[str, Sequence[tuple[float, float]]], marks: Sequence[float] = (), log: bool = False) -> str:
    """Curves of (x, y), with an upright dashed line at each of `marks`."""
    curves = [np.array([(x, np.log10(y) if log else y) for x, y in points]) for points in series.values()]
    (left, low), (right, high) = np.concatenate(curves).min(axis=0), np.concatenate(curves).max(axis=0)
    shapes = ['<path d="M70 10V190H630" class="axis"/>']
    shapes += [
        f'<path d="M{x:.1f} 10V190" class="axis" stroke-dasharray="4"/>'
        for x in _positions(marks, left, right, 70, 630)
    ]
    for number, curve in enumerate(curves):
        xs, ys = _positions(list(curve[:, 0]), left, right, 70, 630), _positions(list(curve[:, 1]), low, high, 190, 10)
        points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
        shapes.append(f'<polyline points="{points}" fill="none" stroke="{colour(number)}" stroke-width="2"/>')
    shapes += [_text(64, y, f"{10**value if log else value:.4g}", "end") for y, value in ((16, high), (192, low))]
    shapes += [_text(70, 206, f"{left:g}"), _text(630, 206, f"{right:g}", "end")]
    return _svg(212, shapes) + legend(list(series))


def scatter(x: Sequence[float], y: Sequence[float], group: Sequence[int], ringed: Sequence[bool]) -> str:
    xs, ys = _positions(x, min(x), max(x), 10, WIDTH - 10), _positions(y, min(y), max(y), 390, 10)
    styles = ('r="2.4" opacity=".6"', 'r="4.5" class="ringed"')
    dots = sorted(zip(ringed, xs, ys, group, strict=True), key=lambda dot: dot[0])
    return _svg(
        400, (f'<circle cx="{x:.0f}" cy="{y:.0f}" fill="{colour(g)}" {styles[ring]}/>' for ring, x, y, g in dots)
    )
