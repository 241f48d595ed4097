"""What users expect of any optimizer, in each framework."""

import jax.numpy as jnp
import keras
import numpy as np
import optax
import pytest
import tensorflow as tf
import torch
from parameterized import parameterized

import l2l
from tests.helpers import assert_close, sgd

START = np.array([[1.0, -2.0], [0.5, 4.0]], np.float32)


def in_torch(steps, gradient, dtype="float32", **options):
    x = torch.tensor(START, dtype=getattr(torch, dtype), requires_grad=True)
    optimizer = l2l.TorchOptimizer([x], **options)
    x.grad = torch.full_like(x, gradient)
    for _ in range(steps):
        optimizer.step()
    return x.detach().float().numpy()


def in_optax(steps, gradient, dtype="float32", **options):
    x = jnp.asarray(START, dtype)
    optimizer = l2l.optax_optimizer(**options)
    state = optimizer.init(x)
    for _ in range(steps):
        updates, state = optimizer.update(jnp.full_like(x, gradient), state, x)
        x = optax.apply_updates(x, updates)
    return np.asarray(x, np.float32)


def in_keras(steps, gradient, dtype="float32", xla=False, **options):
    x = keras.Variable(START, dtype=dtype)
    optimizer = l2l.KerasOptimizer(**options)
    optimizer.build([x])
    step = tf.function(lambda: optimizer.apply([tf.fill(x.shape, tf.cast(gradient, dtype))], [x]), jit_compile=xla)
    for _ in range(steps):
        step()
    return x.numpy().astype(np.float32)


def in_keras_with_xla(*arguments, **options):
    return in_keras(*arguments, xla=True, **options)


FRAMEWORKS = [(in_torch,), (in_optax,), (in_keras,)]


def plain_sgd():
    return l2l.MetaOptimizer(net=sgd(1.0))


@parameterized.expand(FRAMEWORKS)
def test_the_default_is_general_3_without_steps_too(run):
    assert_close(run(3, 0.5), run(3, 0.5, optimizer="general-3"), 0)


@parameterized.expand(FRAMEWORKS)
def test_weight_decay_does_what_it_does_in_adamw(run):
    x = torch.tensor(START, requires_grad=True)
    x.grad = torch.zeros_like(x)
    adamw = torch.optim.AdamW([x], weight_decay=0.5)
    for _ in range(20):
        adamw.step()
    assert_close(run(20, 0.0, optimizer=plain_sgd(), weight_decay=0.5) - START, x.detach().numpy() - START, 1e-3)


@parameterized.expand(
    [(run, dtype) for (run,) in [*FRAMEWORKS, (in_keras_with_xla,)] for dtype in ("bfloat16", "float16")]
)
def test_small_steps_add_up_in_half_precision(run, dtype):
    np.testing.assert_array_equal(run(1024, 2.0**-13, dtype, optimizer=plain_sgd()), START - 1 / 8)


@parameterized.expand(FRAMEWORKS)
def test_decay_adds_up_in_half_precision(run):
    found = run(200, 0.0, "bfloat16", optimizer=plain_sgd(), weight_decay=1.0)
    np.testing.assert_allclose(found, START * 0.999**200, rtol=2**-8)


def test_a_variable_has_a_net_or_is_frozen_on_purpose():
    model = torch.nn.Linear(2, 2)
    with pytest.raises(l2l.UserError, match=r'no net.*: bias\. .*"frozen"'):
        l2l.TorchOptimizer(model, net_assignments={"cw": ["weight"]})
    before = [parameter.clone() for parameter in model.parameters()]
    model(torch.ones(2)).sum().backward()
    l2l.TorchOptimizer(model, net_assignments={"cw": ["weight"], "frozen": "*"}).step()
    assert list(map(torch.equal, model.parameters(), before)) == [False, True]

    model.bias.requires_grad = False
    optimizer = l2l.TorchOptimizer(model, net_assignments={"cw": ["weight"]})
    optimizer.step()
    model.bias.requires_grad = True
    with pytest.raises(l2l.UserError, match="no net"):
        optimizer.step()


def steps_before_an_error(schedule, **options):
    x = torch.ones(2, requires_grad=True)
    x.grad = torch.ones(2)
    optimizer = l2l.TorchOptimizer([x], **options)
    for step in range(150):
        optimizer.param_groups[0]["lr"] = schedule(step)
        try:
            optimizer.step()
        except l2l.UserError as error:
            assert "suits AdamW" in str(error)
            return step
    return None


def warm_up_and_decay(step):
    return min((step + 1) / 100, (150 - step) / 50)


@parameterized.expand(
    [
        (lambda step: 1e-3 * warm_up_and_decay(step), {}, 102),
        (lambda step: 5e-5, {}, 3),
        (lambda step: 5e-5 * (1 - step / 150), {"lr": 5e-5}, 3),
        (warm_up_and_decay, {}, None),
        (lambda step: step / 10_000, {}, None),
        (lambda step: 0.0 if step < 10 else 0.1, {}, None),
        (lambda step: 1.0 if step < 1 else 1e-6, {}, None),
        (lambda step: 1e-3 * warm_up_and_decay(step), {"lr": 1e-3}, None),
        (lambda step: 5e-5, {"lr": 5e-5, "optimizer": "general-2"}, None),
    ]
)
def test_a_schedule_for_adamw_is_refused_once_it_stops_rising(schedule, options, expected):
    assert steps_before_an_error(schedule, **options) == expected


def test_keras_refuses_such_a_schedule_too():
    def fit(schedule):
        model = keras.Sequential([keras.Input([2]), keras.layers.Dense(1)])
        model.compile(l2l.KerasOptimizer(plain_sgd()), "mse", run_eagerly=True)
        callback = keras.callbacks.LearningRateScheduler(lambda epoch, _: schedule[epoch])
        return model.fit(START, START[:, 0], epochs=len(schedule), callbacks=[callback], verbose=0)

    assert fit([1e-3, 0.1, 1e-3, 1e-4]).history["learning_rate"] == pytest.approx([1e-3, 0.1, 1e-3, 1e-4])
    with pytest.raises(l2l.UserError, match="suits AdamW"):
        fit([1e-3, 9e-4])


@parameterized.expand(["late", "assigned"])
def test_a_keras_variable_starts_at_its_own_first_step(kind):
    early, late = (keras.Variable(START) for _ in range(2))
    optimizer = l2l.KerasOptimizer()
    optimizer.build([early, late])
    gradient = tf.fill(START.shape, 0.5)
    if kind == "late":
        optimizer.apply([gradient], [early])
    else:
        optimizer.iterations.assign(500)
    for _ in range(3):
        optimizer.apply([gradient], [late])
    assert_close(late.numpy() - START, in_keras(3, 0.5) - START, 1e-4)
