"""Timing and tables, shared by the benchmarks."""

import statistics
import time
from collections.abc import Callable, Sequence


def median_ms(call: Callable[[], object], seconds: float) -> float:
    """Warms up and times `call` in the same way as `inlay bench --seconds`."""
    end = time.perf_counter() + min(0.2, seconds / 4)
    while time.perf_counter() < end:
        call()
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def wait_until_idle() -> None:
    """A peer's workers spin for a while after its last run, and would slow whoever is timed next."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.02)
        if time.process_time() - before < 0.002:
            return


def figure(value: float | None) -> str:
    """Three significant digits, or a dash."""
    if value is None:
        return "-"
    return f"{value:.0f}" if value >= 100 else f"{value:#.3g}"


def summary(ratios: Sequence[float]) -> str:
    if not ratios:
        return "nothing to compare"
    return (
        f"geometric mean {statistics.geometric_mean(ratios):.2f}, worst {max(ratios):.2f}, of {len(ratios)}"
    )


class Table:
    """A Markdown table that is printed as its rows arrive: a column of names, then figures."""

    def __init__(self, *titles: str, name_width: int = 26) -> None:
        self.widths = [name_width, *(max(len(title), 7) for title in titles[1:])]
        print()
        self.add(*titles)
        self.add("-" * name_width, *("-" * (width - 1) + ":" for width in self.widths[1:]))

    def add(self, name: str, *cells: str) -> None:
        figures = (cell.rjust(width) for cell, width in zip(cells, self.widths[1:], strict=True))
        print("|", " | ".join((name.ljust(self.widths[0]), *figures)), "|", flush=True)
