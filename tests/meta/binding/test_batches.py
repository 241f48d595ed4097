"""Batches that don't follow the seed, or never change, never pass without a word."""

import numpy as np
import pytest
import tensorflow as tf
from parameterized import parameterized

import l2l
from tests.helpers import lstm, sgd

NUMBERS = tf.data.Dataset.range(1, 1000, output_type=tf.float32)


def from_an_iterator():
    batches = iter(NUMBERS)
    return lambda: 0 * tf.Variable(1.0) + next(batches)


def from_an_iterator_in_a_function():
    batches = iter(NUMBERS)
    take = tf.function(lambda: next(batches))
    return lambda: 0 * tf.Variable(1.0) + take()


def from_an_iterator_with_equal_first_losses():
    batches = iter(NUMBERS)
    return lambda: tf.Variable(0.0) * next(batches)


def from_numpy_function():
    random = np.random.default_rng(0)
    return lambda: (
        tf.Variable(1.0) * tf.reshape(tf.numpy_function(lambda: np.float32(random.random()), [], tf.float32), [])
    )


def from_a_function_traced_earlier():
    draw = tf.function(lambda: tf.random.uniform([]))
    draw()
    return lambda: tf.Variable(1.0) * draw()


UNREPEATABLE = [
    from_an_iterator,
    from_an_iterator_in_a_function,
    from_an_iterator_with_equal_first_losses,
    from_numpy_function,
    from_a_function_traced_earlier,
]


@parameterized.expand([(make.__name__, make, estimator) for make in UNREPEATABLE for estimator in ("pes", "nres")])
def test_evolution_strategies_refuse_them(_, make, estimator):
    with pytest.raises(l2l.UserError, match=r"same batches.*tf\.random"):
        l2l.MetaOptimizer().meta_minimize(make(), 2, estimator=estimator)


def test_a_generator_s_batches_are_the_same_for_all_particles():
    generator = tf.random.Generator.from_seed(0)
    bound = l2l.MetaOptimizer(net=lstm(layers=())).meta_loss(
        lambda: 0 * tf.Variable(1.0) + generator.normal([]), 3, estimator="nres"
    )
    assert not any(array.any() for array in tf.nest.flatten(bound.gradients()))
    assert len(set(bound.update().losses)) == 4


def test_an_iterator_of_one_whole_batch_is_fine():
    batches = iter(tf.data.Dataset.from_tensors(2.0).repeat())
    bound = l2l.MetaOptimizer(net=sgd(0.25)).meta_loss(lambda: tf.Variable(1.0) * next(batches), 1, estimator="nres")
    assert bound.update().losses.tolist() == [2, 1]


def test_a_seed_that_cannot_fix_them_gets_a_warning():
    with pytest.warns(UserWarning, match="seed can't fix batches"):
        bound = l2l.MetaOptimizer(net=sgd(0.1)).meta_loss(from_an_iterator(), 2, seed=0)
    assert np.diff(bound.update().losses).tolist() == [1, 1]


@parameterized.expand(
    [
        (lambda: tf.Variable(1.0) * next(iter(NUMBERS)),),
        (lambda: tf.Variable(1.0) * tf.reduce_sum(next(iter(NUMBERS.batch(2)))),),
        (lambda: tf.Variable(1.0) * next(iter(NUMBERS)) + tf.random.normal([]),),
        (lambda: tf.Variable(1.0) * tf.function(lambda: next(iter(NUMBERS)))(),),
    ]
)
def test_a_new_iterator_at_each_step_is_refused(problem):
    with pytest.raises(l2l.UserError, match="first batch at every step"):
        l2l.MetaOptimizer().meta_loss(problem, 2)


def test_a_new_iterator_that_the_seed_shuffles_is_fine():
    def problem(seed):
        return 0 * tf.Variable(1.0) + next(iter(NUMBERS.skip(tf.cast(seed[0] % 999, tf.int64))))

    assert len(set(l2l.MetaOptimizer().meta_loss(problem, 3, seed=0).update().losses)) == 4
