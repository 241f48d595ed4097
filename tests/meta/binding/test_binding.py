"""Every way to write a problem."""

import itertools

import keras
import numpy as np
import pytest
import sonnet as snt
import tensorflow as tf
from parameterized import parameterized

import l2l
import problems
from tests.helpers import assert_close, sgd

INPUTS = tf.constant(np.random.default_rng(0).normal(size=(6, 3)), tf.float32)


def fit(outputs):
    return tf.reduce_mean(tf.square(tf.tanh(outputs) - 0.5))


def from_tensor():
    return fit(tf.Variable(tf.random.normal([3]), name="x"))


def from_callable():
    return fit(tf.Variable(lambda: tf.random.uniform([3]), name="x"))


def from_numpy():
    return fit(tf.Variable(np.random.randn(3), dtype=tf.float32, name="x"))


def from_get_variable():
    with tf.compat.v1.variable_scope("scope", reuse=tf.compat.v1.AUTO_REUSE):
        x = tf.compat.v1.get_variable("x", [3], initializer=tf.random_normal_initializer())
        return fit(x * tf.compat.v1.get_variable("x") + x)


def from_another_variable():
    data = tf.Variable(tf.random.normal([3]), trainable=False, name="data")
    return fit(tf.Variable(data * 2, name="x") * data)


def sonnet_inside():
    return fit(snt.nets.MLP([2, 1], activation=tf.tanh)(INPUTS))


def keras_inside():
    return fit(keras.layers.Dense(2, name="dense")(INPUTS))


def noisy():
    return fit(tf.Variable(tf.random.normal([3]), name="x") + tf.random.normal([3]))


def seeded(seed):
    return fit(tf.Variable(tf.random.normal([3]), name="x") + tf.random.stateless_normal([3], seed))


def embedding():
    return fit(snt.Embed(5, 2, name="embed")(tf.constant([0, 3, 3])))


def batch_norm():
    return fit(snt.BatchNorm(True, True, name="norm")(snt.Linear(2, False, name="in")(INPUTS), is_training=True))


def module_in_a_loop():
    layer = snt.Linear(3, name="layer")
    return fit(
        tf.while_loop(lambda t, _: t < 2, lambda t, y: (t + 1, layer(y) + tf.random.normal([3])), (0, INPUTS))[1]
    )


@tf.function
def squashed_twice(y):
    return tf.while_loop(lambda t, _: t < 2, lambda t, y: (t + 1, tf.tanh(y)), (0, y))[1]


def function_traced_earlier():
    with tf.init_scope():
        squashed_twice(tf.ones(3))
    return fit(squashed_twice(tf.Variable(tf.random.normal([3]), name="x") * 1))


def python_function():
    target = tf.py_function(lambda: tf.constant(0.2), [], tf.float32)
    return fit(tf.Variable(tf.random.normal([3]), name="x") - tf.ensure_shape(target, []))


def python_control_flow():
    x = tf.Variable(tf.random.normal([3]), name="x")
    if tf.reduce_sum(x) > 100:
        return fit(-x)
    return fit(x)


INSIDE = {
    from_tensor: ["x"],
    from_callable: ["x"],
    from_numpy: ["x"],
    from_get_variable: ["scope/x"],
    from_another_variable: ["x"],
    sonnet_inside: ["mlp/linear_0/w", "mlp/linear_0/b", "mlp/linear_1/w", "mlp/linear_1/b"],
    keras_inside: ["dense/kernel", "dense/bias"],
    noisy: ["x"],
    seeded: ["x"],
    embedding: ["embed/embeddings"],
    batch_norm: ["in/w", "norm/scale", "norm/offset"],
    module_in_a_loop: ["layer/w", "layer/b"],
    function_traced_earlier: ["x"],
    python_function: ["x"],
    python_control_flow: ["x"],
}


class Descent(l2l.nets.Rule):
    """The least net whose meta-gradient needs second derivatives."""

    def initial_weights(self):
        return {"rate": 0.0}

    def step(self, xp, weights, gradient, state, context):
        return -weights["rate"] * xp.tanh(gradient), state


def descending(problem, seed):
    """A training at a rate of 0, so that one graph gives both its losses and its meta-gradient, and its net's rate."""
    optimizer = l2l.MetaOptimizer(net={"net": Descent})
    return optimizer.meta_minimize(problem, 3, 0.0, second_derivatives=True, seed=seed), optimizer.nets["net"].weights[
        0
    ]


def assert_second_derivatives_match_differences(training, rate):
    losses = []
    for value in (0.103, 0.097, 0.1):
        rate.assign(value)
        training.reset(0)
        slope = training.gradients()["net"]["net"]["rate"]
        losses.append(training.step().loss)
    assert slope == pytest.approx((losses[0] - losses[1]) / 0.006, rel=5e-3, abs=2e-4)


@parameterized.expand([(problem.__name__, problem) for problem in INSIDE])
def test_variables_made_inside(_, problem):
    training, rate = descending(problem, seed=7)
    first = training.step()
    assert sorted(first.x) == sorted(INSIDE[problem])
    assert_close(training.step().x, first.x, 0)
    twin = l2l.MetaOptimizer(net=sgd(0.0)).meta_loss(problem, 3, seed=7).update()
    assert_close(twin.x, first.x, 0)
    assert twin.loss == pytest.approx(first.loss, rel=1e-6)
    training.reset()
    assert (training.step().x[INSIDE[problem][0]] != first.x[INSIDE[problem][0]]).all()
    assert_second_derivatives_match_differences(training, rate)


def plain_outside():
    x = tf.Variable([1.0, 2.0], name="x")
    return lambda: fit(x)


def decorated_outside():
    return tf.function(plain_outside())


def sonnet_outside_built_on_first_use():
    module = snt.nets.MLP([2, 1], activation=tf.tanh)
    return lambda: fit(module(INPUTS))


def keras_outside(built=True):
    layers = [keras.layers.Dense(2), keras.layers.BatchNormalization(), keras.layers.Dropout(0.3)]
    model = keras.Sequential([keras.Input([3]), *layers] if built else layers)
    return lambda: fit(model(INPUTS, training=True))


def keras_outside_built_on_first_use():
    return keras_outside(built=False)


OUTSIDE = [
    plain_outside,
    decorated_outside,
    sonnet_outside_built_on_first_use,
    keras_outside,
    keras_outside_built_on_first_use,
]


@parameterized.expand([(make.__name__, make) for make in OUTSIDE])
def test_variables_from_outside(_, make):
    keras.utils.set_random_seed(0)  # Some starts curve too sharply for a finite difference.
    problem = make()
    training, rate = descending(problem, seed=0)
    rate.assign(0.1)
    first, second = training.step(), training.step()
    name = next(iter(first.x))
    assert first.x[name].all()
    assert (first.x[name] != second.x[name]).any()
    training.reset()
    assert_close(training.step().x, first.x, 0)
    assert_second_derivatives_match_differences(training, rate)


def test_the_users_variables_keep_their_values():
    x = tf.Variable(3.0, name="x")
    unrolling = l2l.MetaOptimizer(net=sgd(0.25)).meta_loss(lambda: x * x, 2)
    assert unrolling.update().x["x"] == 0.75
    assert x.numpy() == 3
    x.assign(8.0)
    unrolling.reset()
    assert unrolling.update().x["x"] == 0.75


@parameterized.expand([(False,), (True,)])
def test_each_loss_is_evaluated_once_and_gradients_change_nothing(second_derivatives):
    count = tf.Variable(0, trainable=False)

    def problem():
        return tf.Variable(1.0, name="x") * tf.cast(count.assign_add(1), tf.float32)

    training = l2l.MetaOptimizer().meta_minimize(problem, 4, second_derivatives=second_derivatives)
    assert_close(training.gradients(), training.gradients(), 0)
    assert count.numpy() == 0
    training.step()
    assert count.numpy() == 5


def test_a_variable_that_the_loss_ignores_has_zero_gradient():
    def problem():
        tf.Variable([5.0], name="idle")
        return tf.square(tf.Variable(1.0, name="x"))

    assert l2l.MetaOptimizer(net=sgd(0.1)).meta_loss(problem, 2).update().x["idle"] == 5


def test_it_is_traced_once():
    calls = []

    def problem():
        calls.append(1)
        return noisy()

    training = l2l.MetaOptimizer().meta_minimize(problem, 3, second_derivatives=True)
    training.step()
    traced = len(calls)
    for length in (1, 2, 5):
        training.reset()
        training.step(length)
    assert len(calls) == traced


def test_a_seed_fixes_the_batches_whatever_the_optimizer_and_the_unroll():
    def batches(seed):
        return 0 * tf.Variable(1.0) + tf.random.stateless_uniform([], seed) + tf.random.uniform([])

    whole = l2l.MetaOptimizer().meta_loss(batches, 6, seed=0).update().losses
    cut = l2l.MetaOptimizer(net=sgd(0.1)).meta_loss(batches, 3, seed=0)
    halves = [cut.update().losses for _ in range(2)]
    assert [*halves[0][:-1], *halves[1]] == whole.tolist()
    assert len({*halves[0], *halves[1]}) == 8
    assert l2l.MetaOptimizer().meta_loss(batches, 6, seed=1).update().losses[0] != whole[0]


def test_batches_that_cannot_be_repeated_are_refused_with_second_derivatives():
    batches = iter(tf.data.Dataset.range(1, 100, output_type=tf.float32))
    unrolling = l2l.MetaOptimizer().meta_loss(lambda: tf.Variable(1.0) * next(batches), 2, second_derivatives=True)
    with pytest.raises(l2l.UserError, match="`seed` argument"):
        unrolling.gradients()


def test_a_family_visits_every_member_without_retracing():
    calls = []

    def member(size):
        return lambda: calls.append(size) or fit(tf.Variable(tf.ones(size), name="x"))

    training = l2l.MetaOptimizer().meta_minimize([member(size) for size in (1, 2, 300)], 2, seed=0)
    sizes, traced = [], []
    for episode in range(9):
        training.reset(episode)
        sizes.append(training.step().x["x"].size)
        traced.append(len(calls))
    assert [sorted(own) for own in np.reshape(sizes, (3, 3)).tolist()] == [[1, 2, 300]] * 3
    assert traced[2] == traced[-1]


@parameterized.expand(
    [
        (lambda: tf.Variable([1.0, 2.0]) * 2, r"scalar; got float32 of shape \(2,\)"),
        (lambda: tf.Variable(1) * 2, "floating-point"),
        (lambda: 1.0, "got a float"),
        (lambda: tf.constant(1.0), "no trainable variable"),
        (lambda: tf.Variable(1.0, trainable=False, name="y") * 2, r"no trainable variable \(it has: y\)"),
        (lambda batch: batch, "needs no argument"),
        (problems.quadratic, "got a function"),
        ("quadratic", "is a callable"),
        ([], "at least one problem"),
    ]
)
def test_bad_problems(problem, message):
    with pytest.raises(l2l.UserError, match=message):
        l2l.MetaOptimizer().meta_loss(problem, 2)


@parameterized.expand(itertools.product(["uniform", "shuffle", "gamma", "categorical", "dropout"]))
def test_random_operations_follow_the_seed(kind):
    draw = {
        "uniform": lambda: tf.cast(tf.random.uniform([9], maxval=1000, dtype=tf.int32), tf.float32),
        "shuffle": lambda: tf.random.shuffle(tf.range(9.0)),
        "gamma": lambda: tf.random.gamma([9], 2.0),
        "categorical": lambda: tf.cast(tf.random.categorical(tf.zeros([1, 99]), 9)[0], tf.float32),
        "dropout": lambda: tf.nn.dropout(tf.ones(9), 0.5),
    }[kind]
    unrolling = l2l.MetaOptimizer(net=sgd(0)).meta_loss(
        lambda: tf.reduce_sum(tf.Variable(2 ** tf.range(9.0)) * draw()), 3
    )
    first = unrolling.update().losses
    unrolling.reset(0)
    assert (unrolling.update().losses == first).all()
    assert len(set(first)) > 1
