"""Light problems run on one thread, with the same results."""

import numpy as np
import pytest
import tensorflow as tf
from parameterized import parameterized

import l2l
from l2l._tensorflow import single_thread
from l2l.meta.binding.binding import Binding
from l2l.meta.binding.tracing import SEED
from tests.helpers import BACKENDS, assert_close, lstm


@tf.function
def branching(x):
    return tf.cond(tf.reduce_sum(x) > 0, lambda: x**2, lambda: x**4)


def counting(x):
    return tf.Variable(0.0, trainable=False).assign_add(1) * x**2


def with_numpy(x):
    factors = tf.numpy_function(lambda: np.ones((4, 3), "f"), [], tf.float32, stateful=False)
    factors.set_shape([4, 3])
    return factors * x**2


TERMS = [
    ("random", True, lambda x: (x - tf.random.normal([4, 3])) ** 2),
    ("lookup", True, lambda x: tf.gather(x, tf.random.shuffle(tf.range(4))[:2]) ** 2),
    ("control dependency", True, tf.square),  # Its gradient waits for its argument.
    ("set shape", True, with_numpy),
    ("counting", True, counting),
    ("large", False, lambda x: tf.reduce_mean((x - tf.random.normal([50_000, 4, 3])) ** 2, axis=0)),
    ("many products", False, lambda x: (tf.ones([300, 300]) @ tf.fill([300, 300], x[0, 0]))[:4, :3] * x / 300),
    ("convolution", False, lambda x: tf.nn.conv1d(tf.ones([1, 5, 4]), x[None], 1, "SAME") ** 2),
    ("branching", False, lambda x: branching(x.value())),
    ("unknown size", False, lambda x: tf.boolean_mask(x, x > 0) ** 2),
]


@parameterized.expand(TERMS)
def test_backends_agree_whether_or_not_a_problem_is_light(_, is_light, term):
    def problem():
        return tf.reduce_sum(term(tf.Variable(tf.random.normal([4, 3]))))

    binding = Binding(problem, 0)
    assert single_thread.is_light(binding.value_and_gradients, list(binding.variables.values()), SEED) == is_light
    tf.random.set_seed(0)
    optimizer, found = l2l.MetaOptimizer(net=lstm(layers=(3,), scale=0.1)), []
    for backend in BACKENDS:
        training = optimizer.meta_minimize(problem, 3, 0.0, None, True, seed=0, backend=backend)
        found.append({"gradients": training.gradients(), "losses": training.step().losses})
    assert_close(*found, 1e-4)


def test_each_call_runs_once_on_its_own_arguments_even_after_an_error():
    total = tf.Variable(0)

    def add(terms, index):
        return {"total": total.assign_add(tf.gather(terms, index)), "nothing": ()}

    traced = single_thread.traced(add, (tf.TensorSpec([None], tf.int32), tf.TensorSpec([], tf.int32)))
    assert traced(tf.constant([1, 2]), tf.constant(1)) == {"total": 2, "nothing": ()}
    with pytest.raises(tf.errors.InvalidArgumentError, match="5 is not in"):
        traced(tf.constant([1, 2]), tf.constant(5))
    assert traced(tf.constant([10, 20, 30]), tf.constant(2))["total"] == 32
    assert total.numpy() == 32
