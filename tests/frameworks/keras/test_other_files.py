"""A weights file never replaces the nets that the user chose."""

import itertools

import keras
import pytest
import tensorflow as tf
from parameterized import parameterized

import l2l
from tests.frameworks.keras.models import fitted, go_on, new_model, weights_of
from tests.helpers import assert_close, sgd


def tuned(name="general-3"):
    optimizer = l2l.pretrained(name)
    bias = optimizer.nets["cw"].weights[-1]
    bias.assign_add(tf.ones_like(bias))
    return l2l.KerasOptimizer(optimizer)


def compiled(optimizer, is_built):
    model = new_model()
    model.compile(optimizer, "mse")
    if is_built:
        model.optimizer.build(model.trainable_variables)
    return model


def loaded_and_fresh(saved, make_optimizer, is_built, **options):
    saved.save_weights("saved.weights.h5")
    model = compiled(make_optimizer(), is_built)
    with pytest.warns(UserWarning, match="Skipping"):
        model.load_weights("saved.weights.h5", **options)
    expected = compiled(make_optimizer(), is_built)
    expected.set_weights(saved.get_weights())
    assert_close(weights_of(model), weights_of(saved), 0)
    return model, expected


def assert_same_variables(model, expected):
    for found, wanted in zip(model.optimizer.variables, expected.optimizer.variables, strict=True):
        assert_close(found.numpy(), wanted.numpy(), 0)


def stepped(optimizer):
    model = compiled(optimizer, is_built=True)
    model.optimizer.apply([tf.ones(weight.shape) for weight in model.trainable_variables])
    return model


@parameterized.expand([(False,), (True,)])
def test_tuned_nets_stay(is_built):
    saved = stepped(l2l.KerasOptimizer()) if is_built else compiled(l2l.KerasOptimizer(), is_built)
    assert_same_variables(*loaded_and_fresh(saved, tuned, is_built))


def test_tuned_nets_stay_under_loss_scaling():
    saved = fitted(keras.optimizers.LossScaleOptimizer(l2l.KerasOptimizer("mnist"), 1.0))
    model, expected = loaded_and_fresh(saved, lambda: keras.optimizers.LossScaleOptimizer(tuned("mnist"), 1.0), True)
    assert_close(weights_of(go_on(model)), weights_of(go_on(expected)), 0)


@parameterized.expand(itertools.product(["rmsprop", "adam", "adagrad"], [False, True]))
def test_another_optimizer_s_state_is_skipped(name, skip_mismatch):
    assert_same_variables(*loaded_and_fresh(stepped(name), l2l.KerasOptimizer, False, skip_mismatch=skip_mismatch))


def test_a_config_written_by_hand():
    config = {"optimizer": "general", "weight_decay": 10}
    optimizer = keras.optimizers.get({"class_name": "l2l>KerasOptimizer", "config": config})
    x = tf.Variable(1.0)
    optimizer.apply([tf.constant(0.0)], [x])
    assert (type(optimizer), x.numpy()) == (l2l.KerasOptimizer, pytest.approx(0.99))


def test_a_pretrained_name_beside_a_folder_of_that_name():
    l2l.MetaOptimizer(net=sgd(1.0)).save("mnist")
    with pytest.raises(l2l.UserError, match=r'write "pretrained:mnist" or "\./mnist"'):
        l2l.KerasOptimizer("mnist")
    x = tf.Variable(0.0)
    l2l.KerasOptimizer("./mnist").apply([tf.constant(3.0)], [x])
    assert x.numpy() == -3


def test_a_complex_variable():
    with pytest.raises(l2l.UserError, match=r'"z" is complex64.*tf\.complex'):
        l2l.KerasOptimizer().apply([tf.constant(1j, tf.complex64)], [tf.Variable(1j, dtype=tf.complex64, name="z")])
