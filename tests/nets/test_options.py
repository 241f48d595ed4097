import math

import numpy as np
import pytest
import sonnet as snt
import tensorflow as tf
from parameterized import parameterized

import l2l
from l2l.nets import CoordinateWiseDeepLSTM, FeatureMLP, RNNprop, StandardDeepLSTM
from l2l.nets.modules.arrays import TENSORFLOW
from l2l.nets.preprocess import make_preprocess
from tests.helpers import lstm


def weights_of(**options):
    return l2l.MetaOptimizer(net=lstm(**options)).save()["net"]


@parameterized.expand(
    [
        ("identity", None, [[-2, 0, 1e-3]]),
        ("Clamp", {"min_value": -1}, [[-1, 0, 1e-3]]),
        ("Clamp", {"max_value": 0}, [[-2, 0, 0]]),
        ("LogAndSign", {"k": 10}, [[math.log(2) / 10, -1, math.log(1e-3) / 10], [-1, 0, 1]]),
        ("LogAndSign", {"k": 5}, [[math.log(2) / 5, -1, -1], [-1, 0, 1e-3 * math.exp(5)]]),
        ("square", None, [[4, 0, 1e-6]]),
        (tf.sign, None, [[-1, 0, 1]]),
    ]
)
def test_preprocessing(name, options, expected):
    np.testing.assert_allclose(
        make_preprocess(name, options).features(TENSORFLOW, tf.constant([-2, 0, 1e-3])), expected, rtol=1e-4
    )


def test_default_weights():
    weights = weights_of(layers=(99, 100))
    for field in weights["lstm_1"].values():
        assert np.abs(field).max() <= 0.2
        assert field.std() == pytest.approx(0.088, rel=0.15)  # that of a normal of 0.1, cut at two deviations
    assert not weights["linear"]["b"].any()


@parameterized.expand(
    [
        ("ones", [1, 1, 1]),
        (tf.constant_initializer(2.0), [2, 2, 2]),
        (snt.initializers.Constant(3), [3, 3, 3]),
        ({"w_gates": "ones", "w": np.full((2, 1), 4)}, [1, 4, 0]),
        ({"lstm_1": "zeros", "linear": {"w": 5, "b": [6]}}, [0, 5, 6]),
    ]
)
def test_initializers(initializer, expected):
    weights = weights_of(layers=(2,), initializer=initializer)
    arrays = weights["lstm_1"]["w_gates"], weights["linear"]["w"], weights["linear"]["b"]
    assert [np.unique(array).item() for array in arrays] == expected


def test_the_standard_lstm_treats_rows():
    net = StandardDeepLSTM(2, layers=(), initializer={"w": [[1, 2], [3, 4]]})
    gradient = tf.constant([[1.0, 0], [0, 1], [1, 1]])
    assert net(gradient, net.initial_state(gradient))[0].numpy().tolist() == [[1, 2], [3, 4], [4, 6]]


def test_the_feature_net_begins_as_adam():
    net, adam = FeatureMLP(initializer={"linear": "zeros"}), l2l.nets.Adam(0.05 * 0.3, beta2=0.95, epsilon=0)
    gradients = tf.random.normal([4, 3, 2])
    state, other = net.initial_state(gradients[0]), adam.initial_state(gradients[0])
    for gradient in gradients:
        (step, state), (expected, other) = net(gradient, state), adam(gradient, other)
        np.testing.assert_allclose(step, expected, atol=1e-6)


def test_rnnprop_ignores_the_scale_of_gradients():
    net, gradient = RNNprop(), tf.constant([0.5, -2.0])
    steps = [net(gradient * scale, net.initial_state(gradient))[0] for scale in (1e-3, 1e3)]
    np.testing.assert_allclose(*steps, rtol=1e-4)


@parameterized.expand(
    [
        ({"net": "CoordinatewiseDeepLSTM"}, 'cw.net: unknown net .* did you mean "CoordinateWiseDeepLSTM"'),
        ({"net": dict}, "subclass of l2l.nets.Net"),
        ({"net": "no_such_module:Net"}, "cannot import"),
        ({"net_options": {}}, "cw.net: is required"),
        ({"net": CoordinateWiseDeepLSTM, "options": {}}, 'did you mean "net_options"'),
        ({"net": "KernelDeepLSTM"}, "kernel_shape: is required"),
        (lstm(layer=[2]), 'cw.net_options.layer: unknown option .*did you mean "layers"'),
        (lstm(layers=[0]), "layers.0: should be greater than 0"),
        (lstm(layers=20), "layers"),
        (lstm(layers=[10**6]), "the limit is"),
        (lstm(scale="big"), "scale"),
        (lstm(preprocess_name="LogAndSign"), "preprocess_options.k: is required"),
        (lstm(preprocess_name="print"), "unknown preprocessing"),
        (lstm(initializer="zero"), 'did you mean "zeros"'),
        (lstm(initializer={"lstm_3": "zeros"}), "unknown layer or field"),
        (lstm(initializer={"linear": {"w_gates": "zeros"}}), "unknown field"),
        (lstm(initializer=np.ones((2, 2))), r"should have shape \[21, 80\]"),
    ]
)
def test_bad_nets(config, message):
    with pytest.raises(l2l.UserError, match=message):
        l2l.MetaOptimizer(cw=config)
