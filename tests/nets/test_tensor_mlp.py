import numpy as np
import pytest
import tensorflow as tf
from parameterized import parameterized

import l2l
from l2l.nets import Context, maths
from l2l.nets.modules.arrays import TENSORFLOW
from tests.helpers import assert_close


def orthogonalized(matrix, damping):
    return maths.orthogonalized(TENSORFLOW, matrix, damping[None, None])


def with_singular_values(rows, values):
    random = np.random.default_rng(0)
    left, right = (np.linalg.qr(random.normal(size=(size, len(values))))[0] for size in (rows, len(values)))
    return left, right, tf.constant(left * values @ right.T, tf.float32)


@parameterized.expand([(lambda m: m,), (tf.transpose,)])
def test_orthogonalizing_evens_out_the_singular_values_and_keeps_their_vectors(turn):
    left, right, matrix = with_singular_values(50, np.geomspace(30, 0.5, 12))
    found = left.T @ turn(orthogonalized(turn(matrix), tf.constant(1.0))).numpy() @ right
    assert_close(found, np.diag(np.diag(found)), 1e-3)
    assert 0.65 < np.diag(found).min() <= np.diag(found).max() < 1.25


def test_a_wide_matrix_goes_in_blocks_of_columns():
    matrix, damping = tf.random.stateless_normal([300, 259], [0, 0]), tf.constant(2.0)
    blocks = [orthogonalized(block, damping) for block in tf.split(matrix, [87, 87, 85], axis=1)]
    assert_close(orthogonalized(matrix, damping).numpy(), np.concatenate(blocks, axis=1), 1e-4)


def steps_of(gradients):
    net, value = l2l.pretrained("general").nets["cw"], tf.fill(gradients.shape[1:], 0.1)
    state, steps = net.initial_state(value), []
    for count, gradient in enumerate(gradients):
        step, state = net(gradient, state, Context(value, tf.constant(count)))
        steps.append(step.numpy())
    return np.array(steps)


@parameterized.expand([(1e-4,), (1e12,)])
def test_the_loss_s_scale_makes_no_difference(scale):
    gradients = tf.random.stateless_normal([4, 7, 5], [0, 0])
    assert_close(steps_of(gradients * scale), steps_of(gradients), 1e-3)


@parameterized.expand([([],), ([1],), ([0, 3],), ([1, 6],), ([3, 3, 2, 1],), ([2, 3, 4],)])
def test_any_shape_goes_downhill_and_rests_without_a_gradient(shape):
    assert (steps_of(tf.ones([2, *shape])) < 0).all()
    assert not steps_of(tf.zeros([2, *shape])).any()


@parameterized.expand([([], 3.0), ([20], -40.0)])
def test_general_reaches_a_minimum_far_from_its_start(shape, target):
    def problem():
        return tf.nn.l2_loss(tf.Variable(tf.zeros(shape), name="x") - target)

    end = l2l.pretrained("general").meta_loss(problem, 1000).update().x["x"]
    assert end == pytest.approx(np.full(shape, target), rel=0.01)
