"""Times tree ensembles from scikit-learn, XGBoost and LightGBM in Inlay and ONNX Runtime.

A time is the best round's median. A ratio is Inlay's time over ONNX Runtime's: below 1, Inlay leads.
"""

import argparse
import math
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np

from tools import catalog
from tools.driver import Inlay
from tools.measure import Table, figure, median_ms, summary, wait_until_idle
from tools.peers import OnnxRuntime
from tools.samples import FP32_TOLERANCE, relative_error


def measure(settings: argparse.Namespace, model: Path, batch: int, threads: int) -> tuple[float, float]:
    """Inlay's and ONNX Runtime's microseconds."""
    inputs = {"X": np.load(model.with_suffix(".npy"))[:batch]}
    # On more threads ONNX Runtime adds in another order, which breaks ties between classes at random.
    wanted, call = OnnxRuntime(model).run(inputs), OnnxRuntime(model, threads).bind(inputs)
    options = {"backends": ["cpu"], "fallback": False, "cpu": {"threads": threads}}
    own = other = math.inf
    for _ in range(settings.rounds):
        wait_until_idle()
        figures, outputs = Inlay(settings.inlay).bench(
            model, inputs, options, "--seconds", str(settings.seconds)
        )
        for got, want in zip(outputs, wanted, strict=True):
            if relative_error(got, want) > FP32_TOLERANCE:
                sys.exit(f"{model.stem} FAILED: an output is off by {relative_error(got, want):.3g}")
        own, other = min(own, figures["median_ms"]), min(other, median_ms(call, settings.seconds))
    return own * 1e3, other * 1e3


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench trees", description=__doc__)
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 1000], help="at most 1000 rows")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.2, help="per round and runtime")
    parser.add_argument("--inlay", type=Path, default=Inlay.program, help="the program to time")
    settings = parser.parse_args()
    models = sorted(catalog.exported("tabular").glob("bench-*.onnx"))
    print(f"Microseconds, beside ONNX Runtime {version(OnnxRuntime.package)} (ORT).")
    titles = ((f"{threads} thread{'s' * (threads > 1)}", "ORT", "Ratio") for threads in settings.threads)
    table, ratios = Table("Model", "Rows", *(title for three in titles for title in three)), []
    for model in models:
        for batch in settings.batches:
            cells = []
            for threads in settings.threads:
                own, other = measure(settings, model, batch, threads)
                ratios.append(own / other)
                cells += [figure(own), figure(other), f"{own / other:.2f}"]
            table.add(model.stem.removeprefix("bench-"), str(batch), *cells)
    print(f"\nRatios: {summary(ratios)}")


if __name__ == "__main__":
    main()
