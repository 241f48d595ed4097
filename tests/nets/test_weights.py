"""A net's weights are trained, perturbed, saved and loaded, wherever it keeps them."""

import itertools
import json
import types

import keras
import numpy as np
import pytest
import safetensors
import safetensors.numpy
import sonnet as snt
import tensorflow as tf
from parameterized import parameterized

import l2l
import problems
from tests.helpers import assert_close


def dense(**options):
    return keras.layers.Dense(1, use_bias=False, **options)


def in_a_keras_layer():
    return dense()


def in_a_keras_model():
    return keras.Sequential([dense()])


def in_a_plain_object():
    return Scaler()


def in_a_closure():
    gain = tf.Variable(tf.random.normal([1, 1]))
    return lambda columns: columns * gain


def in_a_sonnet_module():
    return snt.Linear(1, with_bias=False)


class Scaler:
    def __init__(self):
        self.parts = types.SimpleNamespace(gains={"only": [tf.Variable(tf.random.normal([1, 1]))]})

    def __call__(self, columns):
        return columns * self.parts.gains["only"][0]


PLACES = {
    make.__name__: make
    for make in (in_a_keras_layer, in_a_keras_model, in_a_plain_object, in_a_closure, in_a_sonnet_module)
}


class Holder(l2l.nets.Net):
    """step = w · g / 10, for its one weight w."""

    def __init__(self, place):
        super().__init__()
        self.layer = PLACES[place]()

    def __call__(self, gradient, state, context=None):
        return 0.1 * tf.reshape(self.layer(tf.reshape(gradient, [-1, 1])), gradient.shape), state


def optimizer_with(place):
    keras.utils.set_random_seed(0)
    return l2l.MetaOptimizer(net={"net": Holder, "net_options": {"place": place}})


def only_number(nest):
    (array,) = tf.nest.flatten(nest)
    return array.item()


@parameterized.expand(itertools.product(PLACES, ["backprop", "nres", "pes"]))
def test_they_get_their_meta_gradient(place, estimator):
    optimizer = optimizer_with(place)
    w = only_number(optimizer.save())
    bound = optimizer.meta_loss(problems.simple(), 1, seed=0, estimator=estimator, particles=2000)
    # From x = 1, the meta-loss is 1 + (1 + 0.2·w)².
    assert only_number(bound.gradients()) == pytest.approx(
        0.4 * (1 + 0.2 * w), rel=1e-5 if estimator == "backprop" else 0.15
    )
    assert only_number(optimizer.save()) == w


@parameterized.expand(list(PLACES))
def test_they_are_trained_saved_and_loaded(place):
    optimizer = optimizer_with(place)
    before = only_number(optimizer.save())
    optimizer.meta_minimize(problems.simple(), 1, learning_rate=0.5).step()
    optimizer.save("nets")
    x = tf.Variable(1.0)
    for source in ("nets", optimizer):
        l2l.KerasOptimizer(source).apply([tf.constant(10.0)], [x])
    assert only_number(l2l.MetaOptimizer.load("nets").save()) == pytest.approx(before - 0.5, abs=1e-5)
    assert x.numpy() == pytest.approx(1 + 2 * (before - 0.5), abs=1e-5)


class HalfFrozen(l2l.nets.Net):
    def __init__(self):
        super().__init__()
        self.layers = [dense(), dense()]
        self(tf.ones([1]), ())
        self.layers[0].trainable = False

    def __call__(self, gradient, state, context=None):
        return tf.reshape(self.layers[1](self.layers[0](tf.reshape(gradient, [-1, 1]))), gradient.shape), state


def test_a_frozen_layer_is_saved_but_not_trained():
    optimizer = l2l.MetaOptimizer(net={"net": HalfFrozen})
    before = optimizer.save()["net"]
    optimizer.meta_minimize(problems.simple(), 1).step()
    optimizer.save("nets")
    after = l2l.MetaOptimizer.load("nets").save()["net"]
    assert_close(after["layers/0"], before["layers/0"], 0)
    assert not np.array_equal(after["layers/1"]["kernel"], before["layers/1"]["kernel"])


def test_a_file_that_lacks_them_is_refused_unless_it_is_of_version_1():
    (file,) = optimizer_with("in_a_keras_layer").save("nets")
    with safetensors.safe_open(file, "numpy") as opened:
        header = json.loads(opened.metadata()["l2l"])
    safetensors.numpy.save_file({}, file, {"l2l": json.dumps(header)})
    with pytest.raises(l2l.UserError, match="the net has layer/kernel"):
        l2l.MetaOptimizer.load("nets")
    safetensors.numpy.save_file({}, file, {"l2l": json.dumps(header | {"format_version": 1})})
    with pytest.warns(UserWarning, match="no values for layer/kernel"):
        l2l.MetaOptimizer.load("nets")
