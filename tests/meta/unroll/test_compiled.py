"""The compiled particles against the plain ones."""

import os
from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf
from parameterized import parameterized

import l2l
import problems
from tests.helpers import assert_close, lstm, sgd
from tests.problems.datasets import write_all
from tests.problems.test_conformance import OPTIONS

BATCHED = "compiled and batched"
IN_TURN = "compiled, one after another"


class Descent(l2l.nets.Rule):
    """It is cheap to compile, and each particle has a rate of its own."""

    def initial_weights(self):
        return {"log_rate": -3.0}

    def step(self, xp, weights, gradient, state, context):
        return -xp.exp(weights["log_rate"]) * gradient, state


def compiled_path(problem, net=None, lengths=(3, 2), sigma=0.5, **options):
    """Which it is, once it has given the plain path's losses, values and meta-gradient."""
    optimizer = l2l.MetaOptimizer(net=net or {"net": Descent})
    options = {"estimator": "pes", "particles": 4, "sigma": sigma, "seed": 0, "backend": "tensorflow"} | options
    found = {}
    for choice in ("never", "always"):
        running = optimizer.meta_loss(problem, 3, compile=choice, **options)
        results = [running.update(length) for length in lengths]
        losses = np.concatenate([[result.losses, result.training_losses] for result in results], axis=1)
        x = np.concatenate([np.ravel(value) for value in results[-1].x.values()])
        gradient = np.concatenate([np.ravel(leaf) for leaf in tf.nest.flatten(running.gradients())])
        found[choice] = {"losses": losses, "x": x}, gradient
    assert_close(found["always"][0], found["never"][0], 1e-4)
    assert_close(found["always"][1], found["never"][1], 5e-3)  # A difference of close losses keeps few digits.
    return running.path


SHARE_THEIR_CODE = ("simple", "mnist", "fashion_mnist", "classification")  # with others of the problems


@parameterized.expand([name for name in OPTIONS if name not in SHARE_THEIR_CODE])
def test_every_built_in_problem(name):
    write_all(os.environ["L2L_DATA_DIR"])
    expected = "uncompiled, since it uses the operation Assert" if name == "neural_gpu" else BATCHED
    # Rounding can put a ReLU's input on either side of zero, and the paths' gradients then differ by far more.
    smooth = {"activation": "tanh"} if name == "cifar10" else {}
    assert compiled_path(getattr(problems, name)(**OPTIONS[name] | smooth), lengths=[3]) == expected


@parameterized.expand(
    [({"net": "TensorMLP", "net_options": {"initializer": {"w": 0.1, "b": 0.0}}},), (lstm(layers=[2]),)]
)
def test_nets_with_state(net):
    assert compiled_path(problems.quadratic(2, 3), net, sigma=0.1, estimator="nres") == BATCHED


def test_every_kind_of_draw_is_the_plain_path_s_and_state_lasts_through_a_long_unroll():
    def problem(seed, validation=False):
        noise = tf.random.normal([3]) + tf.random.truncated_normal([3]) + tf.random.gamma([3], 2.0)
        noise += tf.random.shuffle(tf.range(3.0)) + tf.random.stateless_uniform([3], seed)
        noise += tf.cast(tf.random.categorical([[0.0, 1.0]], 3)[0] + tf.cast(seed[0] % 2, tf.int64), tf.float32)
        x = tf.Variable(tf.zeros(3))
        total = tf.Variable(tf.zeros(3), trainable=False).assign_add(0.001 * tf.stop_gradient(x))
        return tf.reduce_mean(tf.square(x - noise - total)) + validation

    assert compiled_path(problem, lengths=(260, 2), target="validation") == BATCHED


@parameterized.expand([("averages and dropout", BATCHED), ("a loop", IN_TURN)])
def test_a_keras_model_with(kind, path):
    def model():
        layers = keras.layers
        if kind == "a loop":
            middle = [layers.SimpleRNN(3)]
        else:
            middle = [layers.Flatten(), layers.BatchNormalization(momentum=0.5), layers.Dropout(0.5)]
        return keras.Sequential([keras.Input([4]), layers.Embedding(5, 2), *middle, layers.Dense(1)])

    tokens = np.random.default_rng(0).integers(5, size=(16, 4))
    data = tokens, tokens[:, :1].astype("f")
    problem = problems.from_keras(model, data, "mse", validation_data=data, batch_size=8)
    assert compiled_path(problem, target="validation") == path


def test_large_particles_go_in_turn_and_the_user_s_variables_stay():
    x = tf.Variable(tf.ones([40_000], tf.float64))
    assert compiled_path(lambda: tf.reduce_sum(tf.square(x - tf.random.normal([], dtype=tf.float64)))) == IN_TURN
    assert (x.numpy() == 1).all()


def test_one_program_serves_every_length_horizon_and_draw():
    def problem():
        first = tf.random.uniform([], 0, 8, tf.int32)
        goals = tf.Variable(tf.random.normal([8]), trainable=False)
        return tf.square(tf.Variable(1.0) - goals[first] - tf.range(8.0)[7 - first])

    running = l2l.MetaOptimizer(net={"net": ToTheHorizon}).meta_loss(problem, 2, estimator="nres", compile="always")
    running.update()
    programs = running._estimators[0].loop._compiled._programs
    spy = programs[False] = mock.Mock(wraps=programs[False])
    for length in (2, 3):
        running.reset(horizon=10 * length)
        running.update(length)
    sources = [spy.experimental_get_compiler_ir(*call.args)("hlo") for call in spy.call_args_list]
    assert (sources[0] == sources[1], running.path) == (True, BATCHED)


def through_numpy():
    return tf.square(tf.Variable(1.0) - tf.reshape(tf.numpy_function(np.sin, [2.0], tf.float32), []))


def with_text():
    x = tf.Variable(1.0)
    return tf.square(x - tf.strings.to_number(tf.strings.as_string(tf.round(4 * x))))


def drawing_by_its_variable():
    x = tf.Variable([1.0, 2.0])
    return tf.square(x[tf.random.categorical(x[None], 1)[0, 0]])


def drawing_in_a_loop():
    (noise,) = tf.while_loop(lambda _: True, lambda y: [y + tf.random.normal([])], [0.0], maximum_iterations=2)
    return tf.square(tf.Variable(1.0) - noise)


@parameterized.expand(
    [
        (through_numpy, "it uses the operation PyFunc"),
        (with_text, "XLA"),
        (drawing_by_its_variable, "its random draws depend on its variables"),
        (drawing_in_a_loop, "it draws random numbers within a loop"),
    ]
)
def test_what_cannot_be_compiled_runs_as_it_is(problem, reason):
    assert compiled_path(problem).startswith(f"uncompiled, since {reason}")


def test_auto_compiles_once_a_run_has_gone_on_long_enough():
    running = l2l.MetaOptimizer(net=sgd(0.0001)).meta_loss(problems.simple(), 20, estimator="nres", particles=1000)
    paths = [(running.update().fx, running.path) for _ in range(2)]
    ends = [pytest.approx(0.9998 ** (2 * steps), rel=1e-5) for steps in (20, 40)]
    assert paths == list(zip(ends, ["uncompiled, since the run is short", BATCHED], strict=True))


def convolution():
    return tf.reduce_sum(tf.nn.conv2d(tf.ones([1, 2, 2, 1]), tf.Variable(tf.ones([1, 1, 1, 1])), 1, "SAME"))


@parameterized.expand([(convolution, sgd(0.1), "convolutions"), (problems.simple(), lstm(layers=[]), "fused kernel")])
def test_auto_leaves_what_is_faster_uncompiled(problem, net, reason):
    running = l2l.MetaOptimizer(net=net).meta_loss(problem, 1, estimator="nres", particles=2)
    running.update()
    assert reason in running.path


@parameterized.expand(["never", "always"])
def test_the_final_objective_validates_only_at_the_end(choice):
    def problem(validation):
        return tf.square(tf.Variable(0.0) - (0.5 if validation else 1.0))

    options = {"estimator": "nres", "target": "validation", "objective": "final", "compile": choice}
    training = l2l.MetaOptimizer(net=sgd(0.125)).meta_minimize(problem, 2, **options)
    result = training.step()
    np.testing.assert_array_equal(result.losses, [np.nan, np.nan, 1 / 256])
    assert (result.loss, result.training_losses.tolist(), training.diverged) == (1 / 256, [1, 9 / 16, 81 / 256], 0)


class ToTheHorizon(l2l.nets.Net):
    def __call__(self, gradient, state, context=None):
        value, step = context.value, context.step
        if context.horizon is None:
            return tf.zeros_like(value), state
        return -value / tf.cast(context._replace(step=0).horizon - step, value.dtype), state


@parameterized.expand([({},), ({"estimator": "nres"},), ({"estimator": "nres", "compile": "always"},)])
def test_a_net_reads_the_horizon(options):
    running = l2l.MetaOptimizer(net={"net": ToTheHorizon}).meta_loss(problems.simple(), 2, **options)
    assert running.update().fx == 1
    running.reset(horizon=4)
    assert [running.update().fx for _ in range(2)] == [0.25, 0]
