"""One operator, written once in floats and built in each stored form."""

from dataclasses import dataclass, field

import numpy as np
import pytest
from tflite_builder import Model, Scale

FLOAT = ("float32", "changing")
INT8 = (*FLOAT, "int8")
BYTES = (*INT8, "uint8")
SIGNED = (*INT8, "int16")
ALL = (*BYTES, "int16")


@dataclass
class Fed:
    """Integers or booleans that arrive at run time. Bare float arrays do too; other arrays are constants."""

    values: np.ndarray


@dataclass
class Fixed:
    """A constant that is stored like an activation."""

    values: np.ndarray


@dataclass
class Weights:
    values: np.ndarray
    axis: int | None = None


@dataclass
class Bias:
    values: np.ndarray


@dataclass
class Case:
    """Forms: "changing" is float32 with every dimension of the inputs left open; the rest are quantised."""

    name: str
    inputs: list
    settings: object = None
    forms: tuple = FLOAT
    # The type of each output; None for the activations' own.
    outputs: tuple = (None,)
    # All activations share one scale, as operators that only move data require.
    one_scale: bool = False
    # The output's scale in each form, where the specification fixes it.
    fixed_scales: dict = field(default_factory=dict)
    # Forms for which LiteRT has only an approximation or no kernel. The oracle is then its float kernel.
    via_float: tuple = ()
    # Or the answer itself, in floats.
    want: list | None = None

    def activations(self):
        values = [x.values if isinstance(x, Fixed) else x for x in self.inputs]
        return [x for x in values if isinstance(x, np.ndarray | np.float32) and x.dtype == np.float32]

    def float_model(self, changing=False):
        model = Model()
        inputs = []
        for x in self.inputs:
            if isinstance(x, Fed):
                inputs.append(model.input(x.values))
            elif isinstance(x, Fixed | Weights | Bias):
                inputs.append(x.values)
            elif x is not None and x.dtype.kind == "f":
                inputs.append(model.input(x, shape_signature=[-1] * x.ndim if changing else None))
            else:
                inputs.append(x)
        outputs = [model.tensor(dtype or "float32") for dtype in self.outputs]
        return model.give(*model.operator(self.name, inputs, outputs, self.settings))

    def quantized_model(self, form):
        """The model, its outputs' scales, and the float case on the numbers that it really holds."""
        model, inputs, rounded = Model(), [], []
        shared = Scale.covering(np.concatenate([x.reshape(-1) for x in self.activations()]), form)
        product = 1.0
        for x in self.inputs:
            values = getattr(x, "values", x)
            if isinstance(x, Fed) or x is None or values.dtype.kind != "f":
                inputs.append(model.input(values) if isinstance(x, Fed) else x)
                rounded.append(x)
                continue
            dtype, scale = form, shared if self.one_scale else Scale.covering(values, form)
            if isinstance(x, Weights) and form != "uint8":
                dtype, scale = "int8", Scale.symmetric(values, x.axis)
            elif isinstance(x, Bias):
                dtype, scale = "int64" if form == "int16" else "int32", Scale(product)
            product = product * np.float32(scale.scale)
            stored = scale.store(values, dtype)
            inputs.append((model.input if x is values else model.constant)(stored, scale))
            rounded.append(scale.real(stored) if x is values else type(x)(scale.real(stored)))

        reals = (
            self.want
            or Case(self.name, rounded, self.settings, outputs=self.outputs).float_model().in_litert()
        )
        outputs, exact = [], []
        for dtype, real in zip(self.outputs, reals, strict=True):
            scale = shared if self.one_scale else self.fixed_scales.get(form) or Scale.covering(real, form)
            outputs.append(model.tensor(dtype) if dtype else model.tensor(form, (), scale))
            exact.append(real if dtype else scale.store(real, form))
        return model.give(*model.operator(self.name, inputs, outputs, self.settings)), exact

    def check(self, form, check):
        if form in FLOAT:
            check(self.float_model(form == "changing"), self.want)
        else:
            model, exact = self.quantized_model(form)
            check(model, exact if form in self.via_float else None)


def integer_case(name, inputs, settings=None, output=None, **fields):
    """An operator on plain integers or booleans, all of which arrive at run time."""
    outputs = (output or inputs[0].dtype.name,)
    return Case(name, [Fed(x) for x in inputs], settings, ("float32",), outputs, **fields)


def each_form(cases):
    counts = {}
    parameters = []
    for case in cases:
        counts[case.name] = counts.get(case.name, 0) + 1
        parameters += [
            pytest.param(case, form, id=f"{case.name}-{counts[case.name]}-{form}") for form in case.forms
        ]
    return pytest.mark.parametrize(("case", "form"), parameters)
