"""Small charts of coverage over time, side by side in one SVG file."""

from itertools import chain
from math import log

# Seconds and lines.
Curve = list[tuple[float, int]]
COLOURS = ("#c2410c", "#475569")
COLUMNS, WIDTH, HEIGHT = 4, 200, 150
LEFT, RIGHT, TOP, BOTTOM = 45, 185, 25, 120


def text(x: float, y: float, words: object, anchor: str = "middle", colour: str = "black") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def chart(title: str, curves: dict[str, Curve]) -> list[str]:
    """Time is on a logarithmic scale, since most happens in the first seconds."""
    moments, counts = (sorted(set(column)) for column in zip(*chain(*curves.values()), strict=True))
    least, most = counts[0] - 1, counts[-1] + 1
    x = {moment: LEFT + (RIGHT - LEFT) * log(moment / moments[0]) / log(moments[-1] / moments[0]) for moment in moments}
    y = {count: BOTTOM - (BOTTOM - TOP) * (count - least) / (most - least) for count in [least, *counts, most]}
    parts = [
        text((LEFT + RIGHT) / 2, TOP - 8, title),
        f'<path d="M{LEFT} {TOP}V{BOTTOM}H{RIGHT}" fill="none" stroke="gray"/>',
    ]
    parts += [text(x[moment], BOTTOM + 14, f"{moment:.3g}") for moment in moments]
    parts += [text(LEFT - 4, y[count] + 4, count, "end") for count in (least, most)]
    for colour, curve in zip(COLOURS, curves.values(), strict=True):
        points = " ".join(f"{x[moment]:.0f},{y[count]:.0f}" for moment, count in curve)
        parts.append(f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>')
    return parts


def plot(charts: dict[str, dict[str, Curve]]) -> str:
    names = next(iter(charts.values()))
    legend = [text(LEFT, 50, "lines by seconds", "start")]
    legend += [text(LEFT, 70 + 18 * index, name, "start", COLOURS[index]) for index, name in enumerate(names)]
    cells = [*(chart(title, curves) for title, curves in charts.items()), legend]
    groups = [
        f'<g transform="translate({index % COLUMNS * WIDTH} {index // COLUMNS * HEIGHT})">{"".join(parts)}</g>'
        for index, parts in enumerate(cells)
    ]
    size = f'width="{COLUMNS * WIDTH}" height="{-(-len(cells) // COLUMNS) * HEIGHT}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="11">'
    return "\n".join([head, '<rect width="100%" height="100%" fill="white"/>', *groups, "</svg>\n"])
