from functools import cache

import keras
import numpy as np
import pytest
import sonnet as snt
import tensorflow as tf
from parameterized import parameterized

import l2l
from tests.frameworks.keras.models import KERNELS_AND_BIASES, X, Y, fitted, new_model, two_nets, weights_of
from tests.helpers import assert_close, python, sgd


def in_the_harness(optimizer, assignments=None, steps=4):
    model = new_model()
    unrolling = optimizer.meta_loss(lambda: tf.reduce_mean(tf.square(model(X) - Y)), steps, assignments)
    return dict(enumerate(unrolling.update().x.values()))


def plain_sgd(**options):
    return l2l.KerasOptimizer(l2l.MetaOptimizer(net=sgd(1.0)), **options)


@parameterized.expand([("general", False), ("general", True), ("mnist", True), ("mnist-lstm", False)])
def test_fit_takes_the_harness_s_steps(name, xla):
    found = weights_of(fitted(l2l.KerasOptimizer(name), jit_compile=xla))
    assert_close(found, in_the_harness(l2l.pretrained(name)), 2e-4)


def test_the_default_beats_default_adam():
    losses = [fitted(optimizer, 60).evaluate(X, Y, verbose=0) for optimizer in (l2l.KerasOptimizer(), "adam")]
    assert losses[0] < losses[1] / 2


def test_assignments_come_from_the_argument_or_the_folder():
    optimizer = two_nets()
    given = l2l.KerasOptimizer(optimizer, KERNELS_AND_BIASES)
    expected = in_the_harness(optimizer, KERNELS_AND_BIASES)
    optimizer.save("nets")
    for own in (given, l2l.KerasOptimizer("nets")):
        assert_close(weights_of(fitted(own)), expected, 1e-5)


def test_a_variable_without_a_net_stays():
    with pytest.raises(l2l.UserError, match=r"no net.*model/out/kernel"):
        fitted(plain_sgd(net_assignments={"net": ["*/hidden/*"]}), 1)
    model = fitted(plain_sgd(net_assignments={"net": ["*/hidden/*"], "frozen": ["*/out/*"]}), 1)
    assert [np.array_equal(*pair) for pair in zip(model.get_weights(), new_model().get_weights(), strict=True)] == [
        False, False, True, True,
    ]  # fmt: skip


@parameterized.expand(
    [
        ({"learning_rate": keras.optimizers.schedules.CosineDecay(0.3, 4)},),
        ({"learning_rate": 0.1, "weight_decay": 0.5, "clipnorm": 0.1},),
        ({"learning_rate": 0.1, "global_clipnorm": 0.1, "gradient_accumulation_steps": 2},),
        ({"learning_rate": 0.1, "clipvalue": 0.01, "use_ema": True},),
    ]
)
def test_keras_s_options_act_as_on_its_own_sgd(options):
    ours = options | {"weight_decay": 1000 * options.get("weight_decay", 0)}
    assert_close(weights_of(fitted(plain_sgd(**ours))), weights_of(fitted(keras.optimizers.SGD(**options))), 1e-6)


def test_a_callback_sets_the_rate():
    stop = keras.callbacks.LearningRateScheduler(lambda epoch: float(epoch < 2))
    expected = weights_of(fitted(plain_sgd(learning_rate=1), 2))
    assert_close(weights_of(fitted(plain_sgd(), 4, callbacks=[stop])), expected, 0)


@parameterized.expand([(lambda step: step,), (tf.function,)])
def test_a_custom_loop_on_sonnet_and_plain_variables_with_sparse_gradients(wrap):
    def build():
        linear, scale = snt.Linear(2, w_init=snt.initializers.Constant(0.1)), tf.Variable(2.0)
        table = tf.Variable(X)
        return lambda: tf.reduce_sum(tf.square(scale * linear(tf.gather(table, [1, 5, 1, 7])) - Y[:4]))

    loss, optimizer = build(), l2l.KerasOptimizer("general")

    @wrap
    def step():
        with tf.GradientTape() as tape:
            value = loss()
        optimizer.apply(tape.gradient(value, tape.watched_variables()), tape.watched_variables())
        return value

    expected = l2l.pretrained("general").meta_loss(build(), 4).update().losses
    assert_close([float(step()) for _ in range(5)], expected, 1e-4)


def test_the_first_state_sees_the_first_value():
    class Home(l2l.nets.Net):
        def initial_state(self, value):
            return {"home": value, "count": 0}

        def __call__(self, gradient, state, context=None):
            return state["home"] + tf.cast(context.step, tf.float32), state | {"count": state["count"] + 1}

    x, optimizer = tf.Variable(1.0), l2l.KerasOptimizer(l2l.MetaOptimizer(net={"net": Home}))
    optimizer.build([x])
    x.assign(10.0)
    for _ in range(3):
        optimizer.apply([tf.constant(0.0)], [x])
    assert x.numpy() == 10 + 10 + 11 + 12


@parameterized.expand([("mixed_float16", 0.03), ("mixed_bfloat16", 0.1), ("float16", 0.03), ("float64", 1e-4)])
def test_other_precisions(policy, tolerance):
    optimizer = l2l.KerasOptimizer()
    optimizer = keras.optimizers.LossScaleOptimizer(optimizer, 128.0) if policy == "mixed_float16" else optimizer
    model = new_model(policy)
    model.set_weights(new_model().get_weights())
    found = fitted(optimizer, 10, model).evaluate(X, Y, verbose=0)
    assert found == pytest.approx(loss_in_single_precision(), rel=tolerance)


@cache
def loss_in_single_precision():
    return fitted(l2l.KerasOptimizer(), 10).evaluate(X, Y, verbose=0)


MIRRORED = """
import tensorflow as tf
(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
import keras, l2l
from tests.helpers import assert_close
from tests.frameworks.keras.models import *

def new_model():  # Two of its variables share a stack.
    keras.utils.set_random_seed(0)
    layers = [keras.layers.LayerNormalization(), keras.layers.Dense(2, "tanh", use_bias=False)]
    return keras.Sequential([keras.Input([6]), *layers])

feedback = [l2l.ValidationFeedback((X, -Y))]
alone = fitted(l2l.KerasOptimizer("general-3", steps=16), 2, new_model(), callbacks=feedback)
alone.save("model.keras")
informed = weights_of(go_on(alone, 14, feedback))
expected = weights_of(fitted(l2l.KerasOptimizer("general", steps=5), 4, new_model()))
strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
with strategy.scope():
    model = go_on(keras.models.load_model("model.keras"), 7, feedback)
    other, optimizer = new_model(), l2l.KerasOptimizer("general", steps=5)
go_on(model, 7, [l2l.ValidationFeedback((X, -Y))])  # `fit` may be called outside the scope too.

def step():
    half = lambda rows: tf.split(rows, 2)[0] * (1 - own) + tf.split(rows, 2)[1] * own
    own = tf.cast(tf.distribute.get_replica_context().replica_id_in_sync_group, tf.float32)
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(other(half(X)) - half(Y))) / 2
    optimizer.apply(tape.gradient(loss, other.trainable_variables), other.trainable_variables)

steps = tf.function(lambda: strategy.run(step))
for _ in range(4):
    steps()
for own, wanted in (model, informed), (other, expected):
    for replica in (0, 1):
        assert_close({i: w.value.values[replica].numpy() for i, w in enumerate(own.weights)}, wanted, 2e-4)
"""


def test_mirrored_replicas_take_the_same_steps():
    done = python("-c", MIRRORED)
    assert done.returncode == 0, done.stderr


@parameterized.expand(
    [
        (lambda: l2l.KerasOptimizer("generel"), 'did you mean "general"'),
        (lambda: l2l.KerasOptimizer(0.001), "learning_rate="),
        (lambda: l2l.KerasOptimizer("."), "holds no .l2l file"),
        (lambda: l2l.KerasOptimizer(learning_rate=-1), "learning_rate: should be greater"),
        (lambda: l2l.KerasOptimizer(two_nets()), "net_assignments: is required"),
        (lambda: l2l.KerasOptimizer("mnist", {"cw": "kernal"}).build(new_model().weights), 'unknown variable "kernal"'),
    ]
)
def test_mistakes(mistake, message):
    with pytest.raises(l2l.UserError, match=message):
        mistake()
