"""Times the Windows build under Wine beside the Linux build, in alternating rounds, with outputs checked.

A time is the best round's median. It fails if a model takes more than 1.1 times as long.
"""

import argparse
import math
import sys

from tools import catalog
from tools.compare import right_answer
from tools.driver import Inlay
from tools.measure import Table, figure, summary
from tools.wine import WindowsInlay

ALLOWED = 1.1
LEAST_ROUNDS = 3
# A busy machine only ever adds time, so a model that seems slow gets more rounds, on both sides.
MOST_ROUNDS = 20


def best_times(name: str, threads: int, seconds: float) -> list[float]:
    """Milliseconds on Linux and on Windows."""
    model = catalog.load(name)
    answer = right_answer(model)
    best = [math.inf, math.inf]
    for rounds in range(1, MOST_ROUNDS + 1):
        for side, inlay in enumerate((Inlay(), WindowsInlay())):
            options = {"cpu": {"threads": threads}}
            figures, outputs = inlay.bench(model.path, model.inputs, options, "--seconds", str(seconds))
            answer.check(outputs)
            best[side] = min(best[side], figures["median_ms"])
        if rounds >= LEAST_ROUNDS and best[1] <= ALLOWED * best[0]:
            break
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", default=catalog.SHARED_MODELS)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=0.1, help="per round and build")
    settings = parser.parse_args()
    ratios = []
    try:
        for threads in settings.threads:
            table = Table(f"ms at {threads} thread{'s' * (threads > 1)}", "Linux", "Windows", "Ratio")
            for name in settings.models:
                linux, windows = best_times(name, threads, settings.seconds)
                ratios.append(windows / linux)
                table.add(name, figure(linux), figure(windows), f"{ratios[-1]:.2f}")
    except catalog.NoSharedFolderError as error:
        print(f"\nskipped: {error}")
        return
    print(f"\nWindows over Linux: {summary(ratios)}; {ALLOWED} is allowed")
    sys.exit(max(ratios) > ALLOWED)


if __name__ == "__main__":
    main()
