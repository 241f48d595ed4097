import itertools
import math

import numpy as np
import pytest
import tensorflow as tf
from parameterized import parameterized

import l2l
import problems
from tests.helpers import BACKENDS, assert_close, lstm, sgd

TWO = problems.simple_multi_optimizer(2)


@parameterized.expand([("sum", 1 + 0.25 + 0.0625), ("final", 0.0625), ("log", math.log(0.25))])
def test_objectives(objective, expected):
    result = l2l.MetaOptimizer(net=sgd(0.25)).meta_loss(problems.simple(), 2, objective=objective).update()
    assert (result.loss, result.fx, result.x["x"]) == pytest.approx((expected, 0.0625, 0.25))


def test_the_default_net():
    weights = l2l.MetaOptimizer().save()["coordinatewise"]
    assert [weights[layer]["w_gates"].shape for layer in ("lstm_1", "lstm_2")] == [(22, 80), (40, 80)]


def test_steps_of_nets_that_share_a_variable_add_and_patterns_match():
    optimizer = l2l.MetaOptimizer(a=sgd(0.1), b=sgd(0.2))
    x = optimizer.meta_loss(TWO, 1, {"a": ["x_*"], "b": "x_1"}).update().x
    assert x == pytest.approx({"x_0": 0.8, "x_1": 0.4})


@parameterized.expand(
    [
        (None, "several nets: a, k"),
        ([("a", ["x_0"]), ("a", ["x_1"])], '"a" is repeated'),
        ([("b", ["x_0"])], r'unknown net id "b".*known: a, k'),
        ({"a": ["x_2"]}, r'unknown variable "x_2".*known: x_0, x_1'),
        ({"a": ["y*"]}, "unknown variable"),
        ({"k": ["x_0"]}, r"shape \[\]: it takes filters of shape \[3, 3, in, out\]"),
        ({"a": []}, "gives no net a variable"),
        ("a", "should pair net ids"),
    ]
)
def test_bad_assignments(assignments, message):
    optimizer = l2l.MetaOptimizer(a=sgd(0.1), k={"net": "KernelDeepLSTM", "net_options": {"kernel_shape": (3, 3)}})
    with pytest.raises(l2l.UserError, match=message):
        optimizer.meta_loss(TWO, 1, assignments)


@parameterized.expand(
    [
        ({"len_unroll": 0}, "len_unroll: should be greater than 0"),
        ({"len_unroll": 2.5}, "len_unroll"),
        ({"learning_rate": math.nan}, "learning_rate"),
        ({"seed": -1}, "seed"),
        ({"estimator": "es"}, "'backprop', 'pes' or 'nres'"),
        ({"particles": 3}, "multiple of 2"),
        ({"bakend": "fused"}, 'did you mean "backend"'),
        ({"backend": "fused", "problem": problems.quadratic(dtype=tf.float64)}, "float32 variables, not float64"),
    ]
)
def test_bad_arguments(arguments, message):
    with pytest.raises(l2l.UserError, match=message):
        l2l.MetaOptimizer().meta_minimize(**{"problem": TWO, "len_unroll": 2, **arguments})


def test_bindings_share_weights_and_only_step_changes_them():
    optimizer = l2l.MetaOptimizer()
    training, other = optimizer.meta_minimize(TWO, 3), optimizer.meta_loss(problems.simple(), 3)
    before, loss = optimizer.save(), other.update().loss
    training.update()
    assert_close(optimizer.save(), before, 0)
    training.step()
    other.reset()
    assert other.update().loss != loss


@parameterized.expand(itertools.product(BACKENDS, ["loss", "meta-gradient"]))
def test_what_is_not_finite_never_reaches_the_weights(backend, culprit):
    def problem():
        x = tf.Variable(0.0, name="x")
        return x / 0 if culprit == "loss" else tf.sqrt(tf.abs(x))

    optimizer = l2l.MetaOptimizer(net=lstm(layers=(2,), initializer="zeros"))
    before, training = optimizer.save(), optimizer.meta_minimize(problem, 2, backend=backend)
    for _ in range(2):
        training.step()
    assert training.diverged == 2
    assert_close(optimizer.save(), before, 0)


def test_clipping_and_schedules():
    def bias_after(**options):
        optimizer = l2l.MetaOptimizer(net=lstm(layers=(), initializer="zeros"))
        training = optimizer.meta_minimize(problems.simple(), 2, **options)
        for _ in range(2):
            training.step()
        return optimizer.save()["net"]["linear"]["b"][0]

    assert bias_after(learning_rate=lambda update: 0.0 if update else 0.05) == pytest.approx(-0.05)
    assert abs(bias_after(learning_rate=0.05, clip_norm=1e-12)) < 1e-5  # Then Adam's ε outweighs the gradient.


@parameterized.expand([(0.5, 0.5 / math.hypot(12, 6)), (20, 1)])
def test_clipping_scales_a_meta_gradient_to_the_norm(clip_norm, factor):
    optimizer = l2l.MetaOptimizer(net=lstm(layers=(), initializer="zeros"))
    training = optimizer.meta_minimize(problems.simple(), 2, clip_norm=clip_norm)
    training.step()
    # x stays at 1, so the meta-loss's slope by the bias is 2·(0 + 1 + 2), and by w it is that times the gradient, 2.
    assert training._outer_optimizer.get_state()["mean"] == pytest.approx(0.1 * factor * np.array([12, 6]))


def test_the_first_unroll_s_weight():
    optimizer = l2l.MetaOptimizer(net=lstm(layers=(), initializer="zeros"))
    training, moved = optimizer.meta_minimize(problems.simple(), 2, first_unroll_weight=0), []
    for _ in range(2):
        training.step()
        moved.append(bool(optimizer.save()["net"]["linear"]["b"]))
    assert moved == [False, True]


def test_several_episodes_per_update_average_their_gradients():
    optimizer, problem = l2l.MetaOptimizer(net=lstm(layers=(2,))), problems.quadratic(2, 3)
    single, alone = optimizer.meta_loss(problem, 3, seed=1), []
    for episode in range(3):
        single.reset(episode)
        alone.append(single.gradients())
    together = optimizer.meta_loss(problem, 3, seed=1, episodes_per_update=3).gradients()
    assert_close(together, tf.nest.map_structure(lambda *arrays: np.mean(arrays, axis=0), *alone), 1e-5)
