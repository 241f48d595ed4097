"""What a problem writes, such as batch normalization's averages, belongs to the episode."""

import itertools

import keras
import numpy as np
import pytest
import sonnet as snt
import tensorflow as tf
from parameterized import parameterized

import l2l
from tests.helpers import assert_close, lstm, sgd

INPUTS = tf.constant(np.random.default_rng(0).normal(3, 2, size=(6, 3)), tf.float32)


def keras_model():
    layers = [keras.layers.Dense(2), keras.layers.BatchNormalization(), keras.layers.Dropout(0.3)]
    model = keras.Sequential([keras.Input([3]), *layers])
    return model, lambda: tf.reduce_mean(tf.square(model(INPUTS, training=True) - 1))


def sonnet_model():
    model = snt.BatchNorm(create_scale=True, create_offset=True)
    model(INPUTS, is_training=True)
    return model, lambda: tf.reduce_mean(tf.square(model(INPUTS * INPUTS, is_training=True) - 1))


@parameterized.expand(
    itertools.product([keras_model, sonnet_model], [{}, {"second_derivatives": True}, {"estimator": "nres"}])
)
def test_the_users_model_is_as_it_was(make, options):
    model, problem = make()
    training = l2l.MetaOptimizer().meta_minimize(problem, 2, **options)
    for action in (training.step, training.update, training.gradients, training.reset):
        for variable in model.variables:  # as if the user had trained it further
            variable.assign(variable + 1)
        before = {index: variable.numpy() for index, variable in enumerate(model.variables)}
        action()
        assert_close({index: variable.numpy() for index, variable in enumerate(model.variables)}, before, 0)


def test_an_outside_state_goes_on_from_unroll_to_unroll():
    total = tf.Variable(0.0, trainable=False)
    bound = l2l.MetaOptimizer(net=sgd(0.1)).meta_loss(lambda: 0 * tf.Variable(1.0) + total.assign_add(1), 1)
    assert [bound.update().losses.tolist() for _ in range(2)] == [[1, 2], [3, 4]]
    assert total.numpy() == 0


def test_a_setting_that_the_problem_only_reads_may_change_between_unrolls():
    level = tf.Variable(1.0, trainable=False)
    read = tf.function(lambda: tf.cond(level > 0, lambda: 2 * level, lambda: level.value()))
    bound = l2l.MetaOptimizer(net=sgd(0.1)).meta_loss(lambda: 0 * tf.Variable(1.0) + read(), 1)
    level.assign(5.0)
    assert bound.update().fx == 10


@parameterized.expand([("inside",), ("outside",)])
def test_each_particle_has_a_state_of_its_own(where):
    outside = tf.Variable(0.0, trainable=False)

    def last_x():
        """The loss is the x of the evaluation before."""
        memory = outside if where == "outside" else tf.Variable(0.0, trainable=False)
        x = tf.Variable(1.0)
        loss = memory.read_value() + 0 * x
        memory.assign(x)
        return loss

    optimizer = l2l.MetaOptimizer(net=lstm(layers=(), initializer="zeros"))
    bound = optimizer.meta_loss(last_x, 1, estimator="nres", particles=1000, objective="final", seed=0)
    bound.update()
    bound.update()
    # Each step adds the bias b, so the last loss of the third unroll is 1 + 2·b.
    assert bound.gradients()["net"]["linear"]["b"] == pytest.approx([2], rel=0.15)


def test_a_complex_variable_is_named():
    def mixed():
        return tf.square(tf.Variable(1.0, name="x")) + tf.abs(tf.Variable(1j, dtype=tf.complex64, name="z"))

    with pytest.raises(l2l.UserError, match=r"complex: z.*tf\.complex"):
        l2l.MetaOptimizer().meta_loss(mixed, 1)
    with pytest.raises(l2l.UserError, match=r"tf\.complex"):
        l2l.MetaOptimizer().meta_loss(lambda: tf.abs(tf.Variable(1j)), 1)
