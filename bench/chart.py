"""The README's chart: two ratios for each program, as bars on logarithmic scales."""

import math

ROW, TOP, NAMES, PANEL, GAP = 17, 34, 120, 300, 50
PANELS = [
    ("compile_ratio", "Compiling: times as fast as XLA", 1000),
    ("run_ratio", "Running: times as fast as XLA", 100),
]


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{words}</text>'


def draw(rows: dict[str, dict[str, float]]) -> str:
    width, height = NAMES + 2 * (PANEL + GAP), TOP + ROW * len(rows) + 24
    parts = [f'<rect width="{width}" height="{height}" fill="white"/>']
    parts += [text(NAMES - 8, TOP + ROW * i + 11, name, "end") for i, name in enumerate(rows)]
    for panel, (key, title, most) in enumerate(PANELS):
        left, decade = NAMES + panel * (PANEL + GAP), PANEL / math.log10(most)
        parts.append(text(left, TOP - 14, title))
        for power in range(round(math.log10(most)) + 1):
            x = left + power * decade
            parts.append(f'<path d="M{x:.0f} {TOP - 4}V{height - 22}" stroke="#ddd"/>')
            parts.append(text(x, height - 8, str(10**power), "middle"))
        for i, row in enumerate(rows.values()):
            length, y = decade * math.log10(row[key]), TOP + ROW * i
            parts.append(f'<path d="M{left} {y + 7}h{length:.1f}" stroke="#26619c" stroke-width="12"/>')
            label = f"{row[key]:.{1 if row[key] < 10 else 0}f}"
            parts.append(text(left + max(length, 0) + 4, y + 11, label))
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="sans-serif"'
    return "\n".join([f'{head} font-size="12">', *parts, "</svg>\n"])
