import keras
import numpy as np
import pytest
import tensorflow as tf
from parameterized import parameterized

import l2l
from tests.frameworks.keras.models import KERNELS_AND_BIASES, fitted, go_on, new_model, two_nets, weights_of
from tests.helpers import assert_close, lstm, python

GO_ON = """
import sys, {imports}
assert "l2l.meta" not in sys.modules
model = keras.models.load_model("model.keras")
from tests.frameworks.keras.models import go_on
go_on(model).save_weights("end.weights.h5")
"""


@parameterized.expand([("l2l, keras",), ("keras, l2l",)])
def test_a_keras_file_goes_on_exactly_in_a_new_process(imports):
    optimizer = l2l.KerasOptimizer(two_nets(), KERNELS_AND_BIASES, keras.optimizers.schedules.CosineDecay(1.0, 10))
    model = fitted(optimizer)
    model.save("model.keras")
    done = python("-c", GO_ON.format(imports=imports))
    assert done.returncode == 0, done.stderr
    end = new_model()
    end.load_weights("end.weights.h5")
    assert_close(weights_of(end), weights_of(go_on(model)), 0)


def test_a_keras_file_keeps_loss_scaling():
    model = fitted(keras.optimizers.LossScaleOptimizer(l2l.KerasOptimizer("mnist")), model=new_model("mixed_float16"))
    model.save("model.keras")
    assert_close(weights_of(go_on(keras.models.load_model("model.keras"))), weights_of(go_on(model)), 0)


@parameterized.expand([("weights",), ("checkpoint",), ("deferred",)])
def test_a_checkpoint_brings_the_nets_weights_and_state(kind):
    model, other = fitted(l2l.KerasOptimizer(two_nets(), KERNELS_AND_BIASES)), new_model()
    other.compile(l2l.KerasOptimizer(l2l.MetaOptimizer(**_OTHER_START), KERNELS_AND_BIASES), "mse")
    if kind != "deferred":
        other.optimizer.build(other.trainable_variables)
    if kind == "weights":
        model.save_weights("model.weights.h5")
        other.load_weights("model.weights.h5")
    else:
        path = tf.train.Checkpoint(model=model, optimizer=model.optimizer).save("checkpoint")
        tf.train.Checkpoint(model=other, optimizer=other.optimizer).restore(path)
    assert_close(weights_of(go_on(other)), weights_of(go_on(model)), 0)


_OTHER_START = {
    "lstm": {"net": "RNNprop", "net_options": {"layers": [3], "input_size": 2, "initializer": "ones"}},
    "adam": {"net": "Adam"},
}


def test_its_variables_have_names_of_their_own_as_h5_files_need():
    optimizer = l2l.KerasOptimizer(two_nets(), KERNELS_AND_BIASES)
    optimizer.build(new_model().weights)
    assert len({variable.path for variable in optimizer.variables}) == len(optimizer.variables)


def test_a_frozen_model_opens():
    model = new_model()
    model.trainable = False
    model.compile(l2l.KerasOptimizer(), "mse")
    model.optimizer.build([])
    model.save("model.keras")
    assert_close(weights_of(keras.models.load_model("model.keras")), weights_of(model), 0)


def test_it_keeps_its_own_copy_of_the_nets():
    source = l2l.MetaOptimizer(net=lstm(layers=[], initializer="ones"))
    optimizer, x = l2l.KerasOptimizer(source), tf.Variable([0.0])
    source.nets["net"].weights[0].assign([[100.0]])
    optimizer.apply([tf.ones([1])], [x])
    assert x.numpy() == [2.0]


def test_a_clone_serves_another_model():
    clone = l2l.KerasOptimizer.from_config(fitted(l2l.KerasOptimizer(weight_decay=0.1), 1).optimizer.get_config())
    ends = []
    for optimizer in (clone, l2l.KerasOptimizer(weight_decay=0.1)):
        optimizer.apply([tf.eye(3)], [x := tf.Variable(tf.ones([3, 3]))])
        ends.append(x.numpy())
    assert np.array_equal(*ends)


def test_what_could_not_be_opened_is_not_saved():
    optimizer = l2l.KerasOptimizer(l2l.MetaOptimizer(net=lstm(layers=[], preprocess_name=lambda g: g)))
    with pytest.raises(l2l.UserError, match=r"preprocess_name.*save_weights"):
        optimizer.get_config()


def test_a_newer_format_is_refused():
    config = l2l.KerasOptimizer().get_config()
    config["l2l"]["format_version"] = 3
    with pytest.raises(l2l.UserError, match="upgrade l2l"):
        l2l.KerasOptimizer.from_config(config)
