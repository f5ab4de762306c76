"""Compares Inlay's outputs with those of ONNX Runtime or LiteRT."""

import argparse
import json
import sys
from dataclasses import dataclass

import numpy as np

from tools import catalog, peers, samples
from tools.driver import Inlay, InlayError
from tools.samples import Array, Arrays, relative_error


class WrongAnswerError(Exception):
    pass


@dataclass(frozen=True)
class Answer:
    """The right outputs, and how far from each a result may be."""

    outputs: list[Array]
    tolerances: list[float]

    def errors(self, got: list[Array]) -> list[float]:
        return [relative_error(*pair) for pair in zip(got, self.outputs, strict=True)]

    def complaints(self, got: list[Array]) -> list[str]:
        """Empty if `got` is right."""
        if len(got) != len(self.outputs):
            return [f"{len(got)} outputs, expected {len(self.outputs)}"]
        found = []
        for index, (value, want, error) in enumerate(zip(got, self.outputs, self.errors(got), strict=True)):
            if (value.dtype, value.shape) != (want.dtype, want.shape):
                found.append(f"output {index} is {value.dtype} {value.shape}, not {want.dtype} {want.shape}")
            elif not error <= self.tolerances[index]:
                found.append(f"output {index} is off by {error:.2e}, over {self.tolerances[index]:.2e}")
        return found

    def check(self, got: list[Array]) -> None:
        if complaints := self.complaints(got):
            raise WrongAnswerError("; ".join(complaints))


def jittered(inputs: Arrays, seed: int) -> Arrays:
    """Floats moved by about a hundred-thousandth, and one 8-bit value in a hundred moved by one step."""
    random = np.random.default_rng(seed)

    def jitter(value: Array) -> Array:
        if value.dtype.kind == "f":
            return np.asarray(value * random.normal(1, 1e-5, value.shape), value.dtype)
        if value.dtype in (np.int8, np.uint8):
            return np.asarray(value ^ (random.random(value.shape) < 0.01), value.dtype)
        return value

    return {name: jitter(value) for name, value in inputs.items()}


def quantised_tolerance(move: float) -> float:
    """A quantised model amplifies rounding, so it may move twice as far as the oracle itself does."""
    return min(max(samples.QUANTISED_TOLERANCE, 2 * move), samples.MOST_QUANTISED_TOLERANCE)


def right_answer(model: catalog.Model, tolerance: float = samples.FP32_TOLERANCE) -> Answer:
    oracle = peers.oracle(model.path)
    outputs = oracle.run(model.inputs)
    if not model.quantised:
        return Answer(outputs, [tolerance] * len(outputs))
    variants = [oracle.run(jittered(model.inputs, seed)) for seed in range(2)]
    variants.append(peers.oracle(model.path, "plain").run(model.inputs))
    moves = np.max([Answer(outputs, []).errors(variant) for variant in variants], axis=0)
    return Answer(outputs, [quantised_tolerance(float(move)) for move in moves])


def bf16_answer(model: catalog.Model) -> Answer:
    """A float model may be off by as much as in fp16, or by half as much again as OpenVINO's default is."""
    exact = right_answer(model, samples.FP16_TOLERANCE)
    try:
        errors = exact.errors(peers.DefaultOpenVino(model.path).run(model.inputs))
    except RuntimeError:  # It cannot run the model.
        return exact
    allowed = (1.5 * error if np.isfinite(error) else 0 for error in errors)
    return Answer(exact.outputs, list(map(max, exact.tolerances, allowed)))


def answer_in(precision: str, model: catalog.Model) -> Answer:
    if precision == "bf16":
        return bf16_answer(model)
    return right_answer(model, samples.FP16_TOLERANCE if precision == "fp16" else samples.FP32_TOLERANCE)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev compare", description=__doc__)
    parser.add_argument("models", nargs="+", choices=catalog.NAMES, metavar="MODEL", help="%(choices)s")
    parser.add_argument("--options", type=json.loads, default={}, help="Inlay's options, as JSON")
    parser.add_argument(
        "--then",
        choices=("bench", "inspect", "profile", "verify"),
        help="also run this command on the same inputs",
    )
    arguments = parser.parse_args()
    inlay, failed = Inlay(), False
    for name in arguments.models:
        model = catalog.load(name)
        answer = answer_in(arguments.options.get("precision", "fp32"), model)
        try:
            if arguments.then:
                print(inlay.on_model(arguments.then, model.path, model.inputs, arguments.options))
            got = inlay.run(model.path, model.inputs, arguments.options)
            answer.check(got)
            print(f"{name}: right, off by at most {max(answer.errors(got)):.1e}", flush=True)
        except (InlayError, WrongAnswerError) as error:
            print(f"{name}: {error}", flush=True)
            failed = True
    sys.exit(failed)


if __name__ == "__main__":
    main()
