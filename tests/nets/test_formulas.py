"""Each net's steps against its docstring's equations, written out in NumPy."""

from functools import partial

import numpy as np
import tensorflow as tf
from parameterized import parameterized

import l2l
from l2l.checkpoint import pretrained
from l2l.nets import RNNprop
from tests.helpers import assert_close
from tests.nets import equations

STEPS = 30
HORIZON = 24  # past the warm-up, and before the last step
RANDOM = np.random.default_rng(0)
START = {
    "wide": RANDOM.normal(0, 0.1, (131, 140)),  # It is orthogonalized in two blocks, of different widths.
    "trained": RANDOM.normal(0, 0.3, (40, 2)) @ RANDOM.normal(0, 0.3, (2, 30)) + RANDOM.normal(0, 0.1, (40, 30)),
    "filter": RANDOM.normal(0, 0.2, (2, 2, 3, 5)),
    "column": RANDOM.normal(0, 0.5, (6, 1)),
    "bias": RANDOM.normal(0, 0.1, 7),
}
GRADIENTS = {
    name: RANDOM.normal(0, size, value.shape) + RANDOM.normal(0, size, (STEPS + 1, *value.shape))
    for (name, value), size in zip(START.items(), (1e-3, 0.05, 0.3, 0.01, 1.0), strict=True)
}
PRETRAINED = {
    "general": partial(equations.TensorMLP, scale=0.1),
    "general-2": partial(equations.HorizonMLP, scale=0.15),
    "general-3": partial(equations.FeedbackMLP, scale=0.15),
    "mnist": partial(equations.FeatureMLP, scale=0.05),
    "mnist-2": partial(equations.FeatureMLP, scale=0.05),
    "mnist-lstm": partial(equations.LSTM, scale=0.1, k=7),
    "mnist-lstm-2": partial(equations.LSTM, scale=0.1, k=11),
    "mnist-lstm-averaging": partial(equations.LSTM, scale=0.1, k=11, averaging_cells=5),
    "quadratic": partial(equations.LSTM, scale=0.1, k=5),
}


def with_given_gradients(names):
    """A problem whose gradients don't depend on the steps, so that no difference in rounding can grow."""

    def problem():
        step = tf.Variable(-1, trainable=False, name="step").assign_add(1)
        terms = [tf.Variable(START[name], name=name) * tf.gather(GRADIENTS[name], step) for name in names]
        return sum(map(tf.reduce_sum, terms))

    return problem


def test_every_pretrained_net_has_its_equations():
    assert list(PRETRAINED) == pretrained.names()


@parameterized.expand([*((name, None) for name in PRETRAINED), ("general-2", HORIZON), ("general-3", HORIZON)])
def test_a_pretrained_net(name, horizon):
    names = list(START) if name.startswith("general") else ["filter", "column", "bias"]
    optimizer = l2l.pretrained(name)
    in_numpy = PRETRAINED[name](optimizer.save()["cw"], **({"horizon": horizon} if horizon else {}))
    values = [START[name] for name in names]
    for step in range(STEPS):
        steps = in_numpy([GRADIENTS[name][step] for name in names], values)
        values = [value + step.reshape(value.shape) for value, step in zip(values, steps, strict=True)]

    running = optimizer.meta_loss(with_given_gradients(names), STEPS)
    running.reset(horizon=horizon)
    found = running.update().x
    for name, value in zip(names, values, strict=True):
        assert_close(found[name] - START[name], value - START[name], 1e-6, name)


def test_the_trained_start_looks_trained():
    assert [name for name, value in START.items() if equations.trained_score(value) > 0.5] == ["trained"]


def test_rnnprop():
    net = RNNprop(layers=[3], input_size=4, beta1=0.8, beta2=0.9, scale=0.3, initializer="glorot_normal")
    w_input, b_input, w_gates, b_gates, w_output, b_output = (weight.numpy() for weight in net.weights)
    state = net.initial_state(tf.constant(START["filter"]))
    hidden = cell = np.zeros((*START["filter"].shape, 3))
    average = equations.Averages()
    for gradient in GRADIENTS["filter"][:4]:
        rms = np.sqrt(average("g²", 0.9, gradient**2))
        inputs = np.stack([gradient / rms, average("g", 0.8, gradient) / rms], axis=-1) @ w_input + b_input
        inputs = np.where(inputs > 0, inputs, np.expm1(inputs))
        i, j, f, o = np.split(np.concatenate([inputs, hidden], axis=-1) @ w_gates + b_gates, 4, axis=-1)
        cell = equations.sigmoid(f + 1) * cell + equations.sigmoid(i) * np.tanh(j)
        hidden = np.tanh(cell) * equations.sigmoid(o)

        step, state = net(tf.constant(gradient), state)
        assert_close(step.numpy(), 0.3 * np.tanh(hidden @ w_output + b_output)[..., 0], 1e-6)
