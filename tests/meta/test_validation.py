"""The validation target."""

import numpy as np
import pytest
import tensorflow as tf
from parameterized import parameterized

import l2l
import problems
from tests.helpers import BACKENDS, assert_close, lstm, sgd


def apart(validation):
    """Training pulls x from 0 to 1, and validation wants it at 0.5."""
    x = tf.Variable(0.0, name="x")
    return tf.square(x - (0.5 if validation else 1.0))


def curved(validation=False):
    x = tf.Variable([0.3, -0.8, 1.1], name="x")
    y = tf.Variable(0.5, name="y")
    if validation:
        return tf.reduce_sum(tf.square(x - y * [0.2, 0.4, -0.3])) + 0.1
    return tf.reduce_sum(tf.square(tf.tanh(x) - [1.0, 0.5, -0.5])) + tf.square(y * x[0] - 1)


@parameterized.expand([("backprop", "sum", 0.3125), ("pes", "final", 0.0625), ("nres", "sum", 0.3125)])
def test_steps_follow_training_and_the_meta_loss_is_validation_s(estimator, objective, expected):
    optimizer = l2l.MetaOptimizer(net=sgd(0.25))
    result = optimizer.meta_loss(apart, 2, target="validation", estimator=estimator, objective=objective).update()
    assert (result.x["x"], result.loss, result.fx) == (0.75, expected, 0.0625)
    assert (result.losses.tolist(), result.training_losses.tolist()) == ([0.25, 0, 0.0625], [1, 0.25, 0.0625])


@parameterized.expand(["backprop", "nres"])
def test_early_stopping_takes_the_best_of_ten_checks_and_some_of_the_last(estimator):
    optimizer = l2l.MetaOptimizer(net=sgd(0.05))
    bound = optimizer.meta_minimize(apart, 20, target="validation", estimator=estimator, objective="early_stopping")
    logs = np.log((0.5 - 0.9 ** np.arange(21)) ** 2)
    assert logs.argmin() == 7  # between two checks
    assert bound.step().loss == pytest.approx(0.75 * logs[6] + 0.25 * logs[20], rel=1e-4)


def test_the_training_target_never_asks_for_validation():
    result = l2l.MetaOptimizer(net=sgd(0.25)).meta_loss(apart, 2).update()
    assert result.losses.tolist() == result.training_losses.tolist() == [1, 0.25, 0.0625]


def slopes_by_differences(optimizer, loss):
    """For the last layer's weights, which are few."""
    weights = optimizer.nets["net"].weights[-2]
    start = weights.numpy()
    slopes = np.zeros_like(start)
    for place in np.ndindex(start.shape):
        for sign in (1, -1):
            moved = start.copy()
            moved[place] += sign * 0.01
            weights.assign(moved)
            slopes[place] += sign * loss() / 0.02
    weights.assign(start)
    return slopes


def meta_loss_of(bound):
    bound.reset(0)
    return bound.update().loss


@parameterized.expand([(backend, objective) for backend in BACKENDS for objective in ("sum", "log", "final")])
def test_the_meta_gradient_matches_finite_differences(backend, objective):
    optimizer = l2l.MetaOptimizer(net=lstm(layers=(3,), scale=0.5))
    options = {"target": "validation", "backend": backend, "objective": objective}
    bound = optimizer.meta_loss(curved, 5, second_derivatives=True, seed=0, **options)
    assert bound.backend == backend
    found = bound.gradients()["net"]["linear"]["w"]
    assert_close(found, slopes_by_differences(optimizer, lambda: meta_loss_of(bound)), 2e-3)


@parameterized.expand(BACKENDS)
def test_without_second_derivatives_it_is_exact_if_the_training_gradient_is_constant(backend):
    def sloped(validation):
        x = tf.Variable([0.3, -0.8])
        return tf.reduce_sum(tf.square(x - 1) if validation else x * [1.0, -2.0])

    optimizer = l2l.MetaOptimizer(net=lstm(layers=(3,), scale=0.5))
    bound = optimizer.meta_loss(sloped, 5, seed=0, target="validation", backend=backend)
    found = bound.gradients()["net"]["linear"]["w"]
    assert_close(found, slopes_by_differences(optimizer, lambda: meta_loss_of(bound)), 2e-3)


@parameterized.expand([("pes", "fused"), ("nres", "tensorflow")])
def test_evolution_strategies_estimate_it(estimator, backend):
    optimizer = l2l.MetaOptimizer(net=lstm(layers=(), scale=0.1))
    options = {"seed": 0, "target": "validation", "backend": backend}
    exact = optimizer.meta_loss(curved, 4, second_derivatives=True, **options).gradients()
    estimate = optimizer.meta_loss(curved, 4, estimator=estimator, particles=1000, **options).gradients()
    found, expected = (np.concatenate([np.ravel(leaf) for leaf in tf.nest.flatten(own)]) for own in (estimate, exact))
    assert_close(found, expected, 0.2)


@parameterized.expand([({"second_derivatives": True},), ({"estimator": "nres", "particles": 2, "sigma": 1e-9},)])
def test_validation_changes_no_step_and_no_state(options):
    def problem(validation=False):
        calls = tf.Variable(0.0, trainable=False)
        return tf.square(tf.Variable(1.0, name="x") - calls.assign_add(1) * tf.random.normal([]))

    optimizer = l2l.MetaOptimizer(net=lstm(layers=(), scale=0.1))
    plain, validated = (
        optimizer.meta_minimize(problem, 3, 0, seed=0, target=target, **options).step()
        for target in ("training", "validation")
    )
    np.testing.assert_array_equal(validated.training_losses, plain.losses)
    assert (validated.losses != plain.losses).all()  # Its draws are its own.


def test_data_that_is_chosen_before_its_variable_is_made_is_refused():
    def problem(validation):
        data = tf.Variable([1.0, 2.0] if validation else [3.0, 4.0], trainable=False)
        return tf.reduce_sum(tf.square(data - tf.Variable(0.0)))

    with pytest.raises(l2l.UserError, match="another when validation is True"):
        l2l.MetaOptimizer().meta_loss(problem, 1, target="validation")


def test_particles_need_the_same_validation_batches():
    batches = iter(tf.data.Dataset.range(100, output_type=tf.float32).repeat())

    def problem(validation):
        return tf.square(tf.Variable(1.0) - (next(batches) if validation else 0))

    with pytest.raises(l2l.UserError, match="the same batches"):
        l2l.MetaOptimizer().meta_loss(problem, 1, target="validation", estimator="nres")


@parameterized.expand([(problems.quadratic(),), ([apart, problems.simple()],), (problems.ensemble([apart, "simple"]),)])
def test_a_problem_without_the_parameter_is_refused(problem):
    with pytest.raises(l2l.UserError, match="`validation` parameter"):
        l2l.MetaOptimizer().meta_minimize(problem, 1, target="validation")
