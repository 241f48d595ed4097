"""What `seed` fixes."""

import numpy as np
import tensorflow as tf

import l2l
import problems
from tests.helpers import assert_close, lstm


def start_weights(seed):
    optimizer = l2l.MetaOptimizer(net=lstm(layers=(2,)))
    optimizer.meta_loss(problems.simple(), 1, seed=seed)
    return optimizer.save()["net"]["lstm_1"]["w_gates"].tobytes()


def test_it_fixes_the_start_of_nets_that_nothing_else_has_fixed():
    tf.random.set_seed(None)
    assert start_weights(0) == start_weights(0) != start_weights(1)
    assert start_weights(None) != start_weights(None)


def test_weights_that_have_been_seen_stay():
    tf.random.set_seed(None)
    optimizer = l2l.MetaOptimizer(net=lstm(layers=(2,)))
    before = optimizer.save()
    optimizer.meta_loss(problems.simple(), 1, seed=0)
    assert_close(optimizer.save(), before, 0)


def test_tensorflow_s_own_seed_comes_first():
    found = set()
    for seed in (0, 1):
        tf.random.set_seed(5)
        found.add(start_weights(seed))
    assert len(found) == 1


def test_each_graph_of_one_seed_gives_the_same_bits():
    """TensorFlow's memory optimizer would reorder the sums in a graph of this size."""
    data = np.random.default_rng(0).normal(size=(40, 784)), np.arange(40) % 10
    problem = problems.classification(data, layers=[64], batch_size=32)
    ends = [l2l.pretrained("general").meta_loss(problem, 3, seed=0).update().x for _ in range(3)]
    for end in ends[1:]:
        assert_close(end, ends[0], 0)
