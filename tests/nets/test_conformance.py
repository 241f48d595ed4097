"""What every net must do, a user's own included."""

import copy

import numpy as np
import pytest
import sonnet as snt
import tensorflow as tf
from parameterized import parameterized

import l2l
from l2l.nets import Context, Net
from l2l.nets.modules.building import BUILT_IN
from tests.frameworks.cases import Anchored
from tests.helpers import assert_close


class _OwnNet(Net):
    """It builds its weights on first use, looks at its context, and counts in integers."""

    def __init__(self, gain=0.1):
        super().__init__()
        self.gain, self.mix = gain, snt.Linear(1, name="mix")

    def initial_state(self, value):
        return {"count": tf.constant(0), "last": tf.zeros_like(value)}

    def __call__(self, gradient, state, context=None):
        features = tf.stack([gradient, state["last"], context.value], axis=-1)
        step = self.gain * tf.cast(self.mix(tf.cast(features, tf.float32))[..., 0], gradient.dtype)
        return step, {"count": state["count"] + 1, "last": step}


NETS = {
    "CoordinateWiseDeepLSTM": {"layers": (3, 2), "preprocess_name": tf.tanh, "scale": 0.1},
    "AveragingLSTM": {"layers": (3, 2), "averaging_cells": 1, "scale": 0.1},
    "KernelDeepLSTM": {"kernel_shape": (2, 3), "layers": (3,), "scale": 0.1},
    "StandardDeepLSTM": {"output_size": 4, "layers": (3,), "scale": 0.1},
    "RNNprop": {"layers": (3,), "input_size": 5},
    "FeatureMLP": {"layers": (5, 3), "initializer": "glorot_normal"},
    "TensorMLP": {"layers": (4,), "initializer": "glorot_normal"},
    "HorizonMLP": {"layers": (4,), "initializer": "glorot_normal"},
    "FeedbackMLP": {"initializer": "glorot_normal"},
    "Sgd": {"learning_rate": 0.1},
    "Adam": {"learning_rate": 0.1},
    _OwnNet: {"gain": 0.2},
    Anchored: {"pull": 0.2},
}
for_every_net = parameterized.expand([(net,) for net in NETS])


def optimizer_of(net):
    tf.random.set_seed(0)
    return l2l.MetaOptimizer(net={"net": net, "net_options": NETS[net]})


def problem_for(optimizer, dtype):
    shape = optimizer.nets["net"].example_shape()

    def problem():
        x = tf.Variable(tf.random.normal(shape, dtype=dtype), name="x")
        return tf.reduce_sum(tf.math.log(tf.cosh(x - 1))) + 0.1 * tf.square(tf.reduce_sum(x))

    return problem


def test_every_built_in_net_is_covered():
    assert BUILT_IN.keys() <= NETS.keys()


@for_every_net
def test_a_step_is_pure_and_keeps_shapes(kind):
    net = optimizer_of(kind).nets["net"]
    value = tf.random.normal(net.example_shape())
    arguments = value * 2, net.initial_state(value), Context(value, tf.constant(0))
    step, state = net(*arguments)
    assert (step.shape, step.dtype) == (value.shape, value.dtype)
    assert [leaf.shape for leaf in tf.nest.flatten(state)] == [leaf.shape for leaf in tf.nest.flatten(arguments[1])]
    for same in (net, tf.function(net), copy.deepcopy(net)):
        assert_close(same(*arguments)[0].numpy(), step.numpy(), 1e-6)


@for_every_net
def test_it_saves_and_loads_without_configuration(kind):
    optimizer = optimizer_of(kind)
    optimizer.save("nets")
    nets = optimizer.nets["net"], l2l.MetaOptimizer.load("nets").nets["net"]
    value = tf.random.normal(nets[0].example_shape())
    steps = [net(value * 2, net.initial_state(value), Context(value, tf.constant(0)))[0].numpy() for net in nets]
    assert_close(*steps, 0)
    assert_close(l2l.MetaOptimizer.load("nets").save(), optimizer.save(), 0)


@for_every_net
def test_second_derivatives_agree_with_finite_differences(kind):
    optimizer = optimizer_of(kind)
    # The LSTM makes the meta-gradient pass through nets that have no weights, too.
    both = l2l.MetaOptimizer(
        net={"net": kind, "net_options": NETS[kind]},
        other={"net": "CoordinateWiseDeepLSTM", "net_options": {"layers": (), "scale": 0.1}},
    )
    # At a rate of 0, `step` gives the losses from the meta-gradient's own graph.
    unrolling = both.meta_minimize(problem_for(optimizer, tf.float64), 4, 0.0, {"net": "x", "other": "x"}, True, seed=0)
    gradients, random = unrolling.gradients(), np.random.default_rng(0)
    for key, own in gradients.items():
        for name, variable in l2l.nets.modules.weights.named_variables(both.nets[key]).items():
            layer, field = name.split("/")
            start, direction, losses = variable.numpy(), random.normal(size=variable.shape), []
            for size in (5e-4, -5e-4):
                variable.assign(start + size * direction)
                unrolling.reset(0)
                losses.append(unrolling.step().loss)
            variable.assign(start)
            assert np.sum(own[layer][field] * direction) == pytest.approx(
                (losses[0] - losses[1]) / 1e-3, rel=2e-3, abs=2e-4
            )


@for_every_net
def test_zero_gradients_give_finite_second_derivatives(kind):
    optimizer = optimizer_of(kind)
    shape = optimizer.nets["net"].example_shape()
    training = optimizer.meta_minimize(
        lambda: tf.reduce_sum(tf.Variable(tf.zeros(shape)) ** 2), 3, second_derivatives=True
    )
    training.step()
    assert not training.diverged
