"""Draw the README's chart from the first table of docs/performance.md: chart.py > docs/speed.svg"""

import html
from pathlib import Path

PAGE = Path(__file__).resolve().parent.parent / "docs/performance.md"
TITLES = {"text": "small text samples", "photo": "JPEGs, not decoded", "heavy": "JPEGs, augmented"}
NAMES, PANEL, BAR, TOP, ROW = 130, 230, 145, 56, 24


def read_table() -> dict[str, dict[str, str]]:
    """Each reader's figure for each workload. It is empty where the reader was not run."""
    table = next(part for part in PAGE.read_text().split("\n\n") if part.startswith("|"))
    head, _, *rows = ([cell.strip() for cell in row.split("|")[1:-1]] for row in table.split("\n"))
    return {row[0].split(",")[0]: dict(zip(head, row, strict=True)) for row in rows}


def label(x: float, y: float, text: str, more: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{more}>{html.escape(text)}</text>'


def draw(table: dict[str, dict[str, str]]) -> list[str]:
    parts = [label(10, 20, "Samples per second on 2 cores; each panel has its own scale")]
    parts += [label(10, TOP + ROW * at + 13, name) for at, name in enumerate(table)]
    for column, (workload, title) in enumerate(TITLES.items()):
        left = NAMES + PANEL * column
        cells = [row[workload].replace(",", "") for row in table.values()]
        rates = {at: float(cell) for at, cell in enumerate(cells) if cell}
        parts.append(label(left, TOP - 10, title, ' font-weight="bold"'))
        for at, rate in rates.items():
            width, top = max(1, BAR * rate / max(rates.values())), TOP + ROW * at
            color = "#a8b0b8" if at else "#0b6bcb"
            parts.append(f'<path d="M{left} {top}h{width:.1f}v17H{left}z" fill="{color}"/>')
            parts.append(label(left + width + 6, top + 13, f"{rate:,.0f}"))
    return parts


def main() -> None:
    table = read_table()
    size = f'width="{NAMES + PANEL * len(TITLES)}" height="{TOP + ROW * len(table) + 6}"'
    print(f'<svg xmlns="http://www.w3.org/2000/svg" {size} style="font:13px sans-serif">')
    print(f'<rect {size} fill="white"/>', *draw(table), "</svg>", sep="\n")


if __name__ == "__main__":
    main()
