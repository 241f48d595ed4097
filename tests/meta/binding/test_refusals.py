"""Problems that would give a wrong result with no word are right, or refused."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from parameterized import parameterized

import l2l
import problems
from tests.helpers import assert_close, lstm, sgd


def descended(problem, steps=1, **options):
    return l2l.MetaOptimizer(net=sgd(0.25)).meta_loss(problem, steps, **options).update()


def numpy_sine(gradient):
    @tf.custom_gradient
    def sine(x):
        y = tf.reshape(tf.numpy_function(np.sin, [x], x.dtype), x.shape)
        return y, lambda upstream: upstream * gradient(x, y)

    return lambda: sine(tf.identity(tf.Variable(0.5)))


def second_order_gradient(problem):
    optimizer = l2l.MetaOptimizer(net=lstm(layers=[], initializer="ones", scale=-0.3))
    return optimizer.meta_loss(problem, 3, second_derivatives=True).gradients()


@parameterized.expand(
    [
        (lambda x, y: tf.reshape(tf.numpy_function(np.cos, [x], x.dtype), x.shape),),
        (lambda x, y: tf.sqrt(1 - y**2),),
    ]
)
def test_second_derivatives_through_numpy_are_refused(gradient):
    with pytest.raises(l2l.UserError, match="numpy_function"):
        second_order_gradient(numpy_sine(gradient))


def test_unless_the_custom_gradient_is_in_tensorflow():
    expected = second_order_gradient(lambda: tf.sin(tf.Variable(0.5)))
    assert_close(second_order_gradient(numpy_sine(lambda x, y: tf.cos(x))), expected, 1e-5)


@parameterized.expand(["outside", "inside"])
def test_a_frozen_keras_layer_stays(place):
    def new_model():
        layers = [keras.layers.Dense(size, use_bias=False, kernel_initializer="ones") for size in (3, 1)]
        model = keras.Sequential([keras.Input([2]), *layers])
        layers[0].trainable = False
        return model

    outside = new_model()
    result = descended(lambda: tf.reduce_sum((outside if place == "outside" else new_model())(tf.ones([1, 2]))))
    assert [value.tolist() for value in result.x.values()] == [[[0.5]] * 3]


GENERATOR = np.random.default_rng(0)


@parameterized.expand([(np.random.normal,), (GENERATOR.normal,), (lambda: np.random.default_rng().normal(),)])
def test_a_draw_from_numpy_in_the_body_is_refused(draw):
    with pytest.raises(l2l.UserError, match="draw from NumPy"):
        descended(lambda: tf.square(tf.Variable(1.0) - draw()))


def test_numpy_may_draw_start_values_and_fixed_data():
    def problem():
        return tf.square(tf.Variable(GENERATOR.normal()) - np.random.default_rng(1).normal())

    first, second = descended(problem).losses
    assert second == pytest.approx(first / 4, rel=1e-4)


def test_constraints_are_refused():
    with pytest.raises(l2l.UserError, match="constraints of x"):
        descended(lambda: tf.square(tf.Variable(1.0, name="x", constraint=tf.abs)))


class OwnLoss(keras.Sequential):
    def compute_loss(self, *arguments, **options):
        return 2 * super().compute_loss(*arguments, **options)


class OwnStep(keras.Sequential):
    def train_step(self, data):
        return super().train_step(data)


@parameterized.expand(
    [
        (OwnLoss, None, "own compute_loss"),
        (OwnStep, None, "own train_step"),
        (keras.Sequential, "non_neg", "constraint"),
    ]
)
def test_from_keras_refuses_what_it_would_leave_out(kind, constraint, message):
    model = kind([keras.Input([2]), keras.layers.Dense(1, kernel_constraint=constraint)])
    with pytest.raises(problems.ProblemError, match=message):
        problems.from_keras(model, (np.ones((4, 2)), np.ones(4)), "mse")


LOOKUPS = {
    "variable": lambda table, row: tf.gather(table, row),
    "tensor": lambda table, row: tf.gather(2 * table, row, axis=1),
    "pairs": lambda table, row: tf.gather_nd(2 * table, [[0, row]]),
    "subscript": lambda table, row: table[None, ..., row],
    "labels": lambda table, row: tf.nn.sparse_softmax_cross_entropy_with_logits([row] * 3, table),
}


@parameterized.expand(list(LOOKUPS))
def test_an_index_out_of_range_is_an_error_when_compiled_too(kind):
    def run(rows):
        def problem():
            row = tf.random.uniform([], *rows, tf.int32)
            return tf.reduce_sum(LOOKUPS[kind](tf.Variable(tf.ones([3, 3])), row))

        running = l2l.MetaOptimizer(net=sgd(0.1)).meta_loss(problem, 2, estimator="nres", particles=2, compile="always")
        return running.update().losses, running.path

    losses, path = run(rows=(2, 3))
    assert (np.isfinite(losses).all(), path.startswith("compiled")) == (True, True)
    with pytest.raises(tf.errors.InvalidArgumentError):
        run(rows=(3, 4))


def test_a_rule_may_reshape_with_minus_one():
    class Rows(l2l.nets.Rule):
        def step(self, xp, weights, gradient, state, context):
            return xp.reshape(-xp.reshape(gradient, (-1, 2)), gradient.shape), state

    running = l2l.MetaOptimizer(net={"net": Rows}).meta_loss(lambda: tf.reduce_sum(tf.Variable(tf.ones([3, 2]))), 1)
    assert running.update().fx == 0
