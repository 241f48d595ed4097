import numpy as np
import pytest
import threadpoolctl

import l2l
import problems
from l2l.checkpoint import state as checkpoints
from l2l.outer.optimizers import OUTER_OPTIMIZERS
from l2l.specs.settings import train_settings
from l2l.training.trainer import Trainer
from tests.helpers import assert_close, lstm


def test_soap_gets_down_a_slanted_valley_that_holds_adam_back():
    random = np.random.default_rng(0)
    features = np.geomspace(1, 1e-3, 7)[:, None] * np.linalg.qr(random.normal(size=(7, 7)))[0]
    target, errors = random.normal(size=(7, 3)), {}  # a layer's matrix, and its bias as the last row
    for name, kind in OUTER_OPTIMIZERS.items():
        descent, weights = kind([(6, 3), (3,)]), np.zeros((7, 3))
        state = descent.first_averages
        for count in range(1, 301):
            batch = random.normal(size=(16, 7)) @ features
            direction, state = descent((batch.T @ batch @ (weights - target)).ravel(), state, count)
            weights -= 0.05 * direction.reshape(7, 3)
        errors[name] = np.square(weights - target).sum()
    assert errors["soap"] < errors["adam"] / 3


def test_soap_goes_on_exactly_from_a_checkpoint(tmp_path):
    values = {"problem": "simple", "net_options": {"layers": [2], "initializer": None}, "num_steps": 4}
    first, second = (Trainer(train_settings(values | {"descent": "soap"})) for _ in range(2))
    first.run_epoch()
    (path := tmp_path / "checkpoint").write_bytes(checkpoints.encode({"state": first.get_state()}))
    second.set_state(checkpoints.read(path)["state"])
    for trainer in (first, second):
        trainer.run_epoch()
    assert_close(first.optimizer.save(), second.optimizer.save(), 0)
    with pytest.raises(l2l.UserError, match="not trained with adam"):
        Trainer(train_settings(values | {"descent": "adam"})).set_state(first.get_state())


def test_soap_s_bits_do_not_depend_on_blas_s_threads():
    gradients, found = np.random.default_rng(0).normal(size=(3, 301 * 400)), []
    for threads in (1, 4):
        descent = OUTER_OPTIMIZERS["soap"]([(300, 400), (400,)])
        averages = descent.first_averages
        with threadpoolctl.threadpool_limits(threads):
            for count, gradient in enumerate(gradients, start=1):
                direction, averages = descent(gradient, averages, count)
        found.append(direction.tobytes())
    assert found[0] == found[1]


def test_soap_refuses_layers_that_would_take_too_long():
    with pytest.raises(l2l.UserError, match="up to 1,000"):
        l2l.MetaOptimizer(net=lstm(layers=[251])).meta_minimize(problems.simple(), 2, descent="soap")


def test_net_decay_shrinks_weights_that_have_no_meta_gradient():
    optimizer = l2l.MetaOptimizer(net=lstm(layers=(), scale=0.0, initializer="ones"))
    optimizer.meta_minimize(problems.simple(), 1, learning_rate=0.1, net_decay=0.5).step()
    assert_close(optimizer.save()["net"], {"linear": {"w": [[0.95]], "b": [0.95]}}, 1e-6)
