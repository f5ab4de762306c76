"""Fused recurrent layers against LiteRT, over several runs so that their state counts."""

import itertools

import numpy as np
import pytest
from tflite_builder import NONE, RELU, RELU6, TANH, Model, Scale, options

TIME, BATCH, FEATURES, CELLS, PROJECTED = 4, 2, 5, 6, 3
RUNS = 3


class Layer(Model):
    """Makes different random tensors on each call. With `hybrid`, matrices are stored as int8."""

    def __init__(self, hybrid=False):
        super().__init__()
        self.hybrid, self.generator = hybrid, np.random.default_rng(1)

    def random(self, *shape):
        return np.float32(self.generator.standard_normal(shape) * 0.5)

    def weights(self, *shape):
        values = self.random(*shape)
        scale = Scale.symmetric(values)
        return self.constant(scale.store(values, "int8"), scale) if self.hybrid else values

    def sequence(self, time_major, features=FEATURES):
        shape = (TIME, BATCH, features) if time_major else (BATCH, TIME, features)
        return self.input(self.random(*shape) * 2, shape_signature=[-1 if n == TIME else n for n in shape])

    def gates(self, parts, make, *shape):
        return [None if gate == 0 and "coupled" in parts else make(*shape) for gate in range(4)]

    def lstm(self, parts):
        """The 17 parameters of one direction, and its two state tensors."""
        size = PROJECTED if "projection" in parts else CELLS
        feedback = (CELLS,) if "diagonal" in parts else (CELLS, size)
        parameters = [
            *self.gates(parts, self.weights, CELLS, FEATURES),
            *self.gates(parts, self.weights, *feedback),
            *(self.gates(parts, self.weights, CELLS)[:3] if "peepholes" in parts else [None] * 3),
            *self.gates(parts, self.random, CELLS),
            *([self.weights(size, CELLS), self.random(size)] if "projection" in parts else [None] * 2),
        ]
        return parameters, [self.variable((BATCH, size)), self.variable((BATCH, CELLS))]

    def one_way_lstm(self, parts):
        parameters, state = self.lstm(parts)
        return parameters + state + (self.gates(parts, self.random, CELLS) if "norm" in parts else [])

    def rnn(self):
        matrices = [self.weights(CELLS, FEATURES), self.weights(CELLS, CELLS)]
        return [*matrices, self.random(CELLS), self.variable((BATCH, CELLS))]

    def verify(self, check, name, inputs, settings, outputs=1):
        self.give(*self.operator(name, inputs, [self.tensor() for _ in range(outputs)], settings))
        check(self, repeat=RUNS, tolerance=3e-2 if self.hybrid else None)


def lstm_options(kind, parts, **fields):
    clips = {"cell_clip": 0.6, "proj_clip": 0.3} if "clip" in parts else {}
    return options(kind, fused_activation_function=RELU6 if "relu6" in parts else TANH, **clips, **fields)


PARTS = [
    "plain",
    "coupled",
    "peepholes clip",
    "coupled peepholes relu6",
    "projection",
    "projection peepholes clip",
    "norm",
    "norm coupled peepholes projection",
    "hybrid",
    "hybrid projection peepholes",
]


@pytest.mark.parametrize(
    ("parts", "time_major"), [*zip([*PARTS, "diagonal"], itertools.cycle([False, True]))]
)
def test_sequence_lstm(parts, time_major, check):
    layer = Layer("hybrid" in parts)
    settings = lstm_options("UnidirectionalSequenceLSTM", parts, time_major=time_major)
    settings.diagonalRecurrentTensors = "diagonal" in parts
    layer.verify(
        check,
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        [layer.sequence(time_major), *layer.one_way_lstm(parts)],
        settings,
    )


@pytest.mark.parametrize("parts", ["plain", "norm coupled peepholes projection clip", "hybrid"])
def test_lstm_step(parts, check):
    layer = Layer("hybrid" in parts)
    inputs = [layer.input(layer.random(BATCH, FEATURES)), *layer.one_way_lstm(parts)]
    layer.verify(check, "LSTM", inputs, lstm_options("LSTM", parts))


def test_basic_lstm(check_on_each):
    layer = Layer()
    x, hidden, memory = (layer.input(layer.random(BATCH, size)) for size in (FEATURES, CELLS, CELLS))
    inputs = [x, hidden, layer.random(4 * CELLS, FEATURES + CELLS), layer.random(4 * CELLS), memory]
    outputs = layer.operator(
        "LSTM", inputs, [layer.tensor() for _ in range(4)], lstm_options("LSTM", "", kernel_type=1)
    )
    check_on_each(layer.give(*outputs[:2]))


@pytest.mark.parametrize(
    ("parts", "time_major", "merge"),
    [
        ("plain", True, False),
        ("projection peepholes", False, False),
        ("auxiliary coupled", True, True),
        ("stacked", False, False),
    ],
)
def test_bidirectional_lstm(parts, time_major, merge, check):
    """Not batch-major and merged at once, where LiteRT's answers vary from one load to the next."""
    layer = Layer()
    (forward, forward_state), (backward, backward_state) = layer.lstm(parts), layer.lstm(parts)
    second = [None] * 9
    if "auxiliary" in parts:
        second = [
            layer.sequence(time_major),
            *(w for _ in range(2) for w in layer.gates(parts, layer.weights, CELLS, FEATURES)),
        ]
    elif "stacked" in parts:
        second[0] = layer.sequence(time_major)
    inputs = [layer.sequence(time_major), *forward, *backward, *forward_state, *backward_state, *second]
    settings = lstm_options("BidirectionalSequenceLSTM", parts, time_major=time_major, merge_outputs=merge)
    layer.verify(check, "BIDIRECTIONAL_SEQUENCE_LSTM", inputs, settings, 1 if merge else 2)


def test_integer_lstm(check_on_each):
    layer, x_scale, hidden_scale = Layer(hybrid=True), Scale(0.025, 3), Scale(1 / 128, -2)
    x = layer.input(x_scale.store(layer.random(BATCH, TIME, FEATURES) * 2, "int8"), x_scale)
    weights, feedback = (layer.gates("", layer.weights, CELLS, size) for size in (FEATURES, CELLS))
    scales = [Scale(layer.table.tensors[gate].quantization.scale[0] * x_scale.scale) for gate in weights]
    biases = [layer.constant(scale.store(layer.random(CELLS), "int32"), scale) for scale in scales]
    state = [
        layer.variable((BATCH, CELLS), "int8", hidden_scale),
        layer.variable((BATCH, CELLS), "int16", Scale(2**-11)),
    ]
    inner = [layer.tensor("int16", (0,), Scale(2**-12)) for _ in range(4)] + [
        layer.tensor("int8", (0,), hidden_scale)
    ]
    inputs = [x, *weights, *feedback, *[None] * 3, *biases, None, None, *state]
    y = layer.tensor("int8", (), hidden_scale)
    layer.operator(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        inputs,
        [y],
        lstm_options("UnidirectionalSequenceLSTM", ""),
        intermediates=inner,
    )
    check_on_each(layer.give(y), repeat=RUNS, tolerance=3e-2)


@pytest.mark.parametrize(("activation", "hybrid"), [(TANH, False), (NONE, False), (RELU, True)])
def test_rnn_step(activation, hybrid, check):
    layer = Layer(hybrid)
    inputs = [layer.input(layer.random(BATCH, FEATURES)), *layer.rnn()]
    layer.verify(check, "RNN", inputs, options("RNN", fused_activation_function=activation))


@pytest.mark.parametrize("time_major", [False, True])
def test_sequence_rnn(time_major, check):
    layer = Layer()
    settings = options("SequenceRNN", time_major=time_major, fused_activation_function=TANH)
    layer.verify(check, "UNIDIRECTIONAL_SEQUENCE_RNN", [layer.sequence(time_major), *layer.rnn()], settings)


@pytest.mark.parametrize(
    ("second", "time_major", "merge"),
    [("", False, False), ("auxiliary", True, True), ("stacked", True, False)],
)
def test_bidirectional_rnn(second, time_major, merge, check):
    layer = Layer()
    extra = [layer.sequence(time_major) if second else None]
    extra += [layer.weights(CELLS, FEATURES) if second == "auxiliary" else None for _ in range(2)]
    settings = options(
        "BidirectionalSequenceRNN", time_major=time_major, merge_outputs=merge, fused_activation_function=TANH
    )
    inputs = [layer.sequence(time_major), *layer.rnn(), *layer.rnn(), *extra]
    layer.verify(check, "BIDIRECTIONAL_SEQUENCE_RNN", inputs, settings, 1 if merge else 2)


@pytest.mark.parametrize(("rank", "hybrid"), [(1, False), (2, False), (2, True)])
def test_svdf(rank, hybrid, check):
    layer = Layer(hybrid)
    matrices = [layer.weights(CELLS, FEATURES), layer.weights(CELLS, TIME)]
    inputs = [
        layer.input(layer.random(BATCH, FEATURES)),
        *matrices,
        layer.random(CELLS // rank),
        layer.variable((BATCH, CELLS * TIME)),
    ]
    layer.verify(check, "SVDF", inputs, options("SVDF", rank=rank, fused_activation_function=RELU))


def test_integer_svdf(check_on_each):
    layer, x_scale, time_scale, state_scale = Layer(hybrid=True), Scale(0.02, -5), Scale(1e-3), Scale(1e-3)
    bias_scale = Scale(time_scale.scale * state_scale.scale)
    inputs = [
        layer.input(x_scale.store(layer.random(BATCH, FEATURES), "int8"), x_scale),
        layer.weights(CELLS, FEATURES),
        layer.constant(time_scale.store(layer.random(CELLS, TIME), "int16"), time_scale),
        layer.constant(bias_scale.store(layer.random(CELLS // 2), "int32"), bias_scale),
        layer.variable((BATCH, CELLS * TIME), "int16", state_scale),
    ]
    settings = options("SVDF", rank=2, fused_activation_function=RELU)
    check_on_each(layer.give(layer.op("SVDF", inputs, settings, "int8", Scale(0.01, -128))), repeat=RUNS)
