"""`problems.from_keras`, with Keras's own `fit` and `evaluate` as the oracle."""

import cloudpickle
import keras
import numpy as np
import pytest
import tensorflow as tf
from parameterized import parameterized

import l2l
import problems
from l2l._support.fingerprints import fingerprint
from tests.helpers import assert_close, lstm, sgd

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(60, 3))
Y = (X[:, 0] > X[:, 1]).astype(int)
WEIGHTS = RANDOM.uniform(0, 2, 60)
TRAIN = (X[:40], Y[:40])
HELD_OUT = (X[40:], Y[40:])
LOSS = "sparse_categorical_crossentropy"


def build(*middle):
    return keras.Sequential([keras.layers.Dense(4, "tanh"), *middle, keras.layers.Dense(2, "softmax")])


def built(*middle):
    model = build(*middle)
    model(X)
    return model


def running(problem, steps=1, rate=0.1, **options):
    return l2l.MetaOptimizer(net=sgd(rate)).meta_loss(problem, steps, **{"seed": 0} | options)


def test_it_trains_as_fit_does_and_leaves_the_model_alone():
    regularized = keras.layers.Dense(3, kernel_regularizer="l2", activity_regularizer="l1")
    model = built(keras.layers.BatchNormalization(momentum=0.5), regularized)
    model.layers[0].trainable = False
    before = model.get_weights()
    problem = problems.from_keras(model, (*TRAIN, WEIGHTS[:40]), LOSS, (*HELD_OUT, WEIGHTS[40:]), batch_size=40)
    result = running(problem, 4, target="validation").update()
    assert_close(dict(enumerate(model.get_weights())), dict(enumerate(before)), 0)
    assert not model.compiled

    model.compile(keras.optimizers.SGD(0.1), LOSS)
    options = {"batch_size": 40, "epochs": 4, "verbose": 0, "validation_data": (*HELD_OUT, WEIGHTS[40:])}
    history = model.fit(*TRAIN, sample_weight=WEIGHTS[:40], **options).history
    np.testing.assert_allclose(result.training_losses[:-1], history["loss"], rtol=1e-5)
    np.testing.assert_allclose(result.losses[1:], history["val_loss"], rtol=1e-5)
    assert_close(result.x, {weight.path: weight.numpy() for weight in model.trainable_weights}, 1e-4)


def test_dicts_several_outputs_and_metrics_from_a_dataset():
    inputs = {"left": keras.Input([2], name="left"), "right": keras.Input([], dtype="int32", name="right")}
    hidden = keras.layers.Concatenate()([inputs["left"], keras.layers.Embedding(2, 2)(inputs["right"])])
    hidden = keras.layers.Dropout(0.5)(hidden)
    outputs = {"kind": keras.layers.Dense(1, "sigmoid")(hidden), "size": keras.layers.Dense(1)(hidden)}
    model = keras.Model(inputs, outputs)
    data = tf.data.Dataset.from_tensor_slices(({"left": X[:, :2], "right": Y}, {"kind": Y, "size": X[:, 2]}, WEIGHTS))
    options = {
        "loss": {"kind": "binary_crossentropy", "size": "mse"},
        "loss_weights": {"kind": 2.0, "size": 0.5},
        "metrics": {"kind": ["accuracy", keras.metrics.AUC(name="auc")], "size": ["mae"]},
    }
    splits = {"validation_data": data.take(5).batch(5), "test_data": data.skip(40).batch(7)}
    bound = running(problems.from_keras(model, data.shuffle(60).batch(8), validation_batch_size=6, **splits, **options))
    found = bound.metrics()
    assert bound.metrics() == found

    model.compile(**options)
    expected = model.evaluate(splits["test_data"], return_dict=True, verbose=0)
    names = ["kind_accuracy", "kind_auc", "size_mae"]
    assert found == pytest.approx({"held_out_loss": expected["loss"]} | {name: expected[name] for name in names}, 1e-5)


def test_a_function_gives_each_episode_a_fresh_start_that_the_seed_fixes():
    bound = running(problems.from_keras(build, TRAIN, LOSS), rate=0)
    starts = []
    for episode in (0, 1, 0):
        bound.reset(episode)
        kernel, _, _, _ = bound.update().x.values()
        starts.append(kernel)
    assert (starts[0] == starts[2]).all()
    assert (starts[0] != starts[1]).all()


class Noise(keras.Layer):
    """It draws from Keras's global generator."""

    def call(self, inputs, training=False):
        return inputs + keras.random.normal(keras.ops.shape(inputs)) if training else inputs


@parameterized.expand([(lambda: keras.layers.Dropout(0.5),), (Noise,)])
def test_the_seed_fixes_each_step_s_own_noise_for_every_optimizer_and_particle(layer):
    problem = problems.from_keras(built(layer()), TRAIN, LOSS, HELD_OUT, batch_size=40)
    still = running(problem, 4, rate=0, target="validation").update()
    assert (len(set(still.training_losses)), len(set(still.losses))) == (5, 1)

    optimizer = l2l.MetaOptimizer(net=lstm(layers=(), scale=0))
    particles = optimizer.meta_loss(problem, 4, seed=0, estimator="nres", particles=4).update()
    np.testing.assert_allclose(particles.losses, still.training_losses, rtol=1e-6)


def test_a_dataset_s_shuffling_changes_nothing():
    model = built()
    dataset = tf.data.Dataset.from_tensor_slices(TRAIN).shuffle(40).batch(7)
    first, second = (running(problems.from_keras(model, dataset, LOSS), 3, rate=0).update().losses for _ in range(2))
    assert (first.tolist(), len(set(first))) == (second.tolist(), 4)


def test_a_model_may_add_its_whole_loss():
    class Centre(keras.Model):
        def build(self, shape):
            self.centre = self.add_weight(shape=[3], initializer="zeros", name="the centre")

        def call(self, inputs):
            self.add_loss(keras.ops.mean(keras.ops.square(inputs - self.centre)))
            return inputs

    (centre,) = running(problems.from_keras(Centre, X, None, batch_size=60), rate=1.5).update().x.values()
    np.testing.assert_allclose(centre, X.mean(axis=0), rtol=1e-4)


def test_a_sweep_can_send_it_and_know_it_again():
    model = built()
    problem = problems.from_keras(model, TRAIN, LOSS, HELD_OUT)
    identity = fingerprint(problem)
    sent = cloudpickle.loads(cloudpickle.dumps(problem))
    assert running(sent, target="validation").update().fx == running(problem, target="validation").update().fx
    assert identity == fingerprint(problem) == fingerprint(problems.from_keras(model, TRAIN, LOSS, HELD_OUT))
    assert identity != fingerprint(problems.from_keras(model, HELD_OUT, LOSS, HELD_OUT))


def sliced(*arrays):
    return tf.data.Dataset.from_tensor_slices(arrays)


@parameterized.expand(
    [
        (lambda: {"model": build()}, "no weights yet"),
        (lambda: {"model": "dense"}, "a function that builds one"),
        (lambda: {"data": sliced(*TRAIN)}, r"needs \.batch"),
        (lambda: {"data": sliced(*TRAIN).batch(4).repeat()}, r"leave out \.repeat"),
        (lambda: {"data": sliced(*TRAIN).batch(4).repeat(10**6)}, "limit of 100,000 batches"),
        (lambda: {"data": tf.data.Dataset.range(9000).map(lambda _: tf.zeros([512, 512]))}, "limit of 2 GiB"),
        (lambda: {"data": (np.broadcast_to(0.0, (2**30, 3)),)}, "limit of 2 GiB"),
        (lambda: {"data": tf.data.Dataset.range(1, 4).map(tf.range).padded_batch(2)}, "differ in shape"),
        (lambda: {"data": sliced(*TRAIN).take(0).batch(2)}, "is empty"),
        (lambda: {"data": (X, Y[:5])}, "a row for each example"),
        (lambda: {"data": "digits.npz"}, "dense arrays"),
        (lambda: {"validation_data": (X[:, :2], Y)}, "validation_data, .* doesn't fit"),
        (lambda: {"loss": None}, "add none"),
        (lambda: {"loss": "crossentropi"}, "crossentropi"),
    ]
)
def test_mistakes(arguments, message):
    with pytest.raises(problems.ProblemError, match=message):
        problems.from_keras(**{"model": build, "data": TRAIN, "loss": LOSS} | arguments())


def test_the_validation_target_needs_validation_data():
    with pytest.raises(l2l.UserError, match="validation_data"):
        running(problems.from_keras(build, TRAIN, LOSS), target="validation")
