"""Measurements as a markdown table, and as a chart."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from math import log2

from bench.suites import Case

COLUMNS = (
    "Case",
    "Ours, µs",
    "Peer, µs",
    "Peer",
    "Speed-up",
    "Target",
    "Of the limit",
    "NumPy, µs",
    "PyTorch, µs",
)
HEADER = f"| {' | '.join(COLUMNS)} |\n|---|--:|--:|---|--:|--:|--:|--:|--:|"


@dataclass(frozen=True)
class Row:
    case: Case
    seconds: dict[str, float]
    """By contestant. `limit` is the time at the FMA peak, or else memcpy's for as many bytes."""
    peer: str | None

    @property
    def speedup(self) -> float:
        return self.seconds[self.peer] / self.seconds["ours"] if self.peer else 0

    @property
    def is_short(self) -> bool:
        return bool(self.peer) and self.speedup < self.case.target

    def __str__(self) -> str:
        def time(name: str | None) -> str:
            micros = self.seconds.get(name or "", 0) * 1e6
            return f"{micros:,.{int(micros < 100)}f}" if micros else ""

        share = self.seconds["limit"] / self.seconds["ours"]
        limit = "dot" if self.case.program.dot else "FMA" if self.case.program.flops else "memcpy"
        cells = [self.case.name, time("ours"), time(self.peer), self.peer or ""]
        cells += [f"{self.speedup:.2f}x" if self.peer else ""]
        cells += [f"{self.case.target:.3g}x{' (missed)' * self.is_short}" if self.case.target else ""]
        cells += [
            f"{share:.0%} {limit}",
            time("NumPy"),
            time("PyTorch"),
        ]
        return f"| {' | '.join(cells)} |"


def chart(rows: Sequence[Row]) -> str:
    """An SVG with a bar for each speed-up, on a logarithmic scale, and a mark at each target."""
    rows, left, octave, line = [row for row in rows if row.peer], 230, 70, 20
    height = line * (len(rows) + 3)

    def x(ratio: float) -> int:
        return round(left + octave * (min(max(log2(ratio), -1), 6) + 1))

    def text(at: int, y: int, words: str, anchor: str) -> str:
        return f'<text x="{at}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'

    parts = [text(x(8), 15, "Speed-up over the peer; a black mark is the target", "middle")]
    for ratio in (0.5, 1, 2, 4, 8, 16, 32):
        parts.append(f'<path d="M{x(ratio)} {line + 5}V{height - line}" stroke="#ddd"/>')
        parts.append(text(x(ratio), height - 5, f"{ratio}x", "middle"))
    for number, row in enumerate(rows):
        y, end, target = line * number + 30, x(row.speedup), x(row.case.target or 1)
        colour = "#d9822b" if row.is_short else "#3573b9"
        parts.append(f'<path d="M{x(1)} {y}H{end}v14H{x(1)}z" fill="{colour}"/>')
        parts.append(f'<path d="M{target} {y - 2}v18" stroke="black" stroke-width="2"/>')
        parts.append(text(left - 8, y + 12, row.case.name, "end"))
        parts.append(text(max(end, target, x(1)) + 6, y + 12, f"{row.speedup:.2f}x", "start"))
    frame = f'width="{x(64) + 50}" height="{height}" font-family="sans-serif" font-size="13"'
    parts.insert(0, '<rect width="100%" height="100%" fill="white"/>')
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *parts, "</svg>\n"])
