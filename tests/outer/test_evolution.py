"""Evolution strategies against the exact gradient of a whole episode."""

import itertools

import numpy as np
import tensorflow as tf
from parameterized import parameterized

import l2l
import problems
from tests.helpers import BACKENDS, assert_close, lstm

PROBLEM = problems.quadratic(2, 2, stddev=1.0)


def as_vector(gradients):
    return np.concatenate([array.ravel() for array in tf.nest.flatten(gradients)])


@parameterized.expand(itertools.product(["pes", "nres"], BACKENDS))
def test_it_has_no_truncation_bias(estimator, backend):
    optimizer = l2l.MetaOptimizer(net=lstm(layers=(), scale=0.1, initializer={"w": -0.3, "b": 0.2}))
    options = {"objective": "final", "seed": 0, "backend": backend}
    exact = as_vector(optimizer.meta_loss(PROBLEM, 8, second_derivatives=True, **options).gradients())

    def last_of_two_unrolls(**more):
        unrolling = optimizer.meta_loss(PROBLEM, 4, **options, **more)
        unrolling.update()
        return as_vector(unrolling.gradients())

    truncated = last_of_two_unrolls(second_derivatives=True)
    estimate = last_of_two_unrolls(estimator=estimator, particles=2000)
    assert np.linalg.norm(truncated - exact) > 0.3 * np.linalg.norm(exact)
    assert np.linalg.norm(estimate - exact) < 0.1 * np.linalg.norm(exact)


@parameterized.expand(["CoordinateWiseDeepLSTM", "FeatureMLP"])
def test_backends_agree_and_the_weights_stay(net):
    optimizer = l2l.MetaOptimizer(net={"net": net, "net_options": {"layers": [3], "scale": 0.1}}, adam={"net": "Adam"})
    before, found = optimizer.save(), []
    for backend in BACKENDS:
        unrolling = optimizer.meta_loss(PROBLEM, 3, {"net": "x", "adam": "x"}, seed=0, estimator="pes", backend=backend)
        assert unrolling.update().x["x"].shape == (2, 2)
        found.append(unrolling.gradients())
    assert_close(*found, 2e-3)  # A difference of close losses keeps few digits.
    assert_close(optimizer.save(), before, 0)


def test_tensor_mlp_s_particles_step_as_the_net_does_with_weights_of_their_own():
    def problem():
        matrix, vector = tf.Variable(tf.random.normal([3, 2])), tf.Variable([0.5, -1.0])
        return tf.reduce_sum(tf.square(tf.tanh(matrix) * vector - 1))

    options = {"layers": [], "initializer": {"w": 0.1, "b": -0.2}}
    optimizer = l2l.MetaOptimizer(net={"net": "TensorMLP", "net_options": options})
    alone = optimizer.meta_loss(problem, 3, seed=0, second_derivatives=True)
    particles = optimizer.meta_loss(problem, 3, seed=0, estimator="nres", particles=4000, sigma=0.002, compile="never")
    exact, estimate = (as_vector(running.gradients()) for running in (alone, particles))
    assert np.linalg.norm(estimate - exact) < 0.3 * np.linalg.norm(exact)
    assert_close(particles.update().losses, alone.update().losses, 1e-4)


@parameterized.expand(["pes", "nres"])
def test_it_trains(estimator):
    optimizer = l2l.MetaOptimizer(net=lstm(layers=(), initializer="zeros"))
    training = optimizer.meta_minimize(problems.simple(), 5, estimator=estimator, seed=0)
    for _ in range(80):
        training.reset()
        result = [training.step() for _ in range(2)][-1]
    assert result.fx < 0.05
