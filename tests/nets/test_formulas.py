"""The manual's formulas, written out in NumPy."""

import numpy as np
import tensorflow as tf

import l2l
from l2l.nets import AveragingLSTM, Context, FeatureMLP, RNNprop
from tests.helpers import assert_close

RANDOM = np.random.default_rng(0)
GRADIENTS = RANDOM.normal(size=(4, 3, 5))
VALUE = RANDOM.normal(size=(3, 5))


def corrected_mean(history, decay):
    """Adam's, as a weighted mean of all values so far."""
    return np.average(history, axis=0, weights=decay ** np.arange(len(history))[::-1])


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_rnnprop():
    net = RNNprop(layers=[3], input_size=4, beta1=0.8, beta2=0.9, scale=0.3, initializer="glorot_normal")
    w_input, b_input, w_gates, b_gates, w_output, b_output = (weight.numpy() for weight in net.weights)
    state = net.initial_state(tf.constant(VALUE))
    hidden = cell = np.zeros((3, 5, 3))
    for count, gradient in enumerate(GRADIENTS, start=1):
        rms = np.sqrt(corrected_mean(GRADIENTS[:count] ** 2, 0.9))
        inputs = np.stack([gradient / rms, corrected_mean(GRADIENTS[:count], 0.8) / rms], axis=-1) @ w_input + b_input
        inputs = np.where(inputs > 0, inputs, np.expm1(inputs))
        i, j, f, o = np.split(np.concatenate([inputs, hidden], axis=-1) @ w_gates + b_gates, 4, axis=-1)
        cell = sigmoid(f + 1) * cell + sigmoid(i) * np.tanh(j)
        hidden = np.tanh(cell) * sigmoid(o)

        step, state = net(tf.constant(gradient), state)
        assert_close(step.numpy(), 0.3 * np.tanh(hidden @ w_output + b_output)[..., 0], 1e-6)


def test_averaging_cells():
    options = {"layers": [3], "averaging_cells": 2, "scale": 0.3, "initializer": "glorot_normal"}
    optimizer = l2l.MetaOptimizer(net={"net": AveragingLSTM, "net_options": options})
    w_gates, b_gates, w_output, b_output = (weight.numpy() for weight in optimizer.nets["net"].weights)

    def problem():
        return tf.nn.l2_loss(tf.Variable(VALUE[0, :2], name="a")) + tf.nn.l2_loss(tf.Variable(VALUE[0, 2:], name="b"))

    def averaged(hidden):
        return np.where([True, True, False], hidden.mean(axis=0), hidden)

    x = VALUE[0]
    hidden = cell = np.zeros((5, 3))
    for _ in range(4):
        i, j, f, o = np.split(np.column_stack([x, averaged(hidden)]) @ w_gates + b_gates, 4, axis=-1)
        cell = sigmoid(f + 1) * cell + sigmoid(i) * np.tanh(j)
        hidden = np.tanh(cell) * sigmoid(o)
        x = x + 0.3 * (np.concatenate([averaged(hidden[:2]), averaged(hidden[2:])]) @ w_output + b_output)[:, 0]
    assert_close(optimizer.meta_loss(problem, 4).update().x, {"a": x[:2], "b": x[2:]}, 1e-6)


def test_the_feature_mlp():
    net = FeatureMLP(layers=[6], scale=0.2, initializer="glorot_normal")
    w_hidden, b_hidden, w_output, b_output = (weight.numpy() for weight in net.weights)
    state = net.initial_state(tf.constant(VALUE))
    for count, g in enumerate(GRADIENTS, start=1):
        m1 = corrected_mean(GRADIENTS[:count], 0.5)
        m2 = corrected_mean(GRADIENTS[:count], 0.9)
        v = corrected_mean(GRADIENTS[:count] ** 2, 0.95)
        features = [
            *(term / np.sqrt(v) for term in (g, m1, m2)),
            np.log(v) / 10 + 1,
            VALUE,
            *(term / np.sqrt(np.mean(term**2)) for term in (g, m2)),
            *((term - term.mean(axis=0)) / np.sqrt(v) for term in (m1, m2)),
            *(np.log(v.mean(axis, keepdims=True)) / 10 + 1 for axis in (0, 1)),
            *(np.tanh(count / steps - 1) for steps in (5, 20, 70)),
        ]
        outputs = np.tanh(np.stack(np.broadcast_arrays(*features), axis=-1) @ w_hidden + b_hidden) @ w_output + b_output
        expected = 0.2 * (outputs[..., 0] - 0.3 * m2 / np.sqrt(v)) * np.exp(outputs[..., 1])

        step, state = net(tf.constant(g), state, Context(tf.constant(VALUE), tf.constant(count - 1)))
        assert_close(step.numpy(), expected, 1e-6)
