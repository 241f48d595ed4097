"""Mistakes in a call get an error that names the fix."""

import keras
import pytest
import tensorflow as tf
from parameterized import parameterized

import l2l
import problems
from tests.helpers import sgd


def test_unpacking_as_in_the_original():
    with pytest.raises(l2l.UserError, match=r"reset\(\), update\(\) and step\(\)"):
        _step, _update, _reset, _fx, _x = l2l.MetaOptimizer().meta_minimize(problems.simple(), 2)


@parameterized.expand([(lambda: keras.Sequential([keras.Input([2]), keras.layers.Dense(1)]),), (keras.layers.Flatten,)])
def test_a_keras_model_as_the_problem(make):
    with pytest.raises(l2l.UserError, match=r"lambda: loss\(targets, model\(inputs\)\)"):
        l2l.MetaOptimizer().meta_loss(make(), 2)


@parameterized.expand([(method, estimator) for method in ("step", "update") for estimator in ("backprop", "nres")])
def test_the_log_of_a_negative_loss(method, estimator):
    training = l2l.MetaOptimizer(net=sgd(0.75)).meta_minimize(
        lambda: tf.Variable(1.0) * 1, 2, objective="log", estimator=estimator
    )
    with pytest.raises(l2l.UserError, match=r'needs positive losses, but the problem gave -0\.5; use "sum"'):
        getattr(training, method)()


@parameterized.expand(
    [
        (problems.simple(), 10_000_000, {}, "limit is 1,000,000"),
        (problems.quadratic(1000), 1_000_000, {"backend": "tensorflow"}, "recording 1,000,000 steps .*unroll_length"),
        (lambda: tf.reduce_sum(tf.Variable(tf.zeros([10**7, 10**7]), name="x")), 2, {}, '"x" would take .*lower'),
        (
            lambda: tf.reduce_sum(tf.Variable(tf.zeros([10**7]))),
            2,
            {"estimator": "pes", "particles": 10**5},
            "particles",
        ),
    ]
)
def test_sizes_that_memory_cannot_hold(problem, length, options, message):
    with pytest.raises(l2l.UserError, match=message):
        l2l.MetaOptimizer(net={"net": "TensorMLP"}).meta_minimize(problem, length, **options).step()
