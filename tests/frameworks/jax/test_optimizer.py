from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import l2l
from tests.helpers import ROOT, assert_close, sgd


class Layer(NamedTuple):
    kernel: jax.Array
    bias: jax.Array


def new_params():
    kernels = np.random.default_rng(0).normal(size=(2, 3, 3)).astype("f")
    return {"layers": [Layer(jnp.asarray(kernel), jnp.zeros(3)) for kernel in kernels], "unused": None}


def loss(params):
    hidden = jnp.eye(3)
    for layer in params["layers"]:
        hidden = jnp.tanh(hidden @ layer.kernel + layer.bias)
    return jnp.mean(jnp.square(hidden - 0.5))


def trained(optimizer, steps, params=None, state=None):
    def step(carry, _):
        params, state = carry
        updates, state = optimizer.update(jax.grad(loss)(params), state, params)
        return (optax.apply_updates(params, updates), state), None

    params = params or new_params()
    run = jax.jit(lambda carry: jax.lax.scan(step, carry, length=steps)[0], donate_argnums=0)
    return run((params, state or optimizer.init(params)))


def leaves(params):
    return dict(enumerate(jax.tree.leaves(params)))


def test_in_a_chain_with_a_schedule_it_acts_as_optax_s_own():
    schedule = optax.cosine_decay_schedule(0.5, 5)
    ours = l2l.optax_optimizer(l2l.MetaOptimizer(net=sgd(1.0)), learning_rate=schedule, weight_decay=0.1)
    theirs = optax.chain(optax.add_decayed_weights(0.1), optax.sgd(schedule))
    found, expected = (trained(optax.chain(optax.clip_by_global_norm(0.1), own), 5)[0] for own in (ours, theirs))
    assert_close(leaves(found), leaves(expected), 1e-6)


@pytest.mark.parametrize(("file", "steps"), [("optax.npz", None), ("optax_with_steps.npz", 30)])
def test_a_state_of_version_1_goes_on(file, steps):
    stored = np.load(ROOT / "tests/reference/version-1" / file)
    optimizer = l2l.optax_optimizer(steps=steps)
    structure = jax.tree.structure((new_params(), optimizer.init(new_params())))
    params, state = structure.unflatten([jnp.asarray(stored[name]) for name in stored.files])
    end, _ = trained(optimizer, 27, params, state)
    assert_close(leaves(end), leaves(trained(optimizer, 30)[0]), 1e-2)
    assert loss(end) < 0.1 * loss(new_params())


def test_steps_selects_general_2_also_with_injected_hyperparameters():
    injected = optax.inject_hyperparams(l2l.optax_optimizer)(steps=30)
    found, expected = (trained(own, 30)[0] for own in (injected, l2l.optax_optimizer("general-2", steps=30)))
    assert_close(leaves(found), leaves(expected), 1e-3)
    assert loss(found) < 0.2 * loss(new_params())


def test_half_precision_integers_and_parameters_without_a_net():
    params = {"half": jnp.ones(2, jnp.bfloat16), "count": jnp.arange(2), "kept": jnp.ones(2)}
    optimizer = l2l.optax_optimizer(l2l.MetaOptimizer(net={"net": "Adam"}), {"net": ["half"]}, learning_rate=250.0)
    with pytest.warns(UserWarning, match="no net.*kept"):
        updates, state = optimizer.update(params, optimizer.init(params), params)
    assert {name: (own.dtype.name, own.tolist()) for name, own in updates.items()} == {
        "half": ("bfloat16", [-0.25, -0.25]),
        "count": ("int32", [0, 0]),
        "kept": ("float32", [0, 0]),
    }
    assert {leaf.dtype.name for leaf in jax.tree.leaves(state.states)} == {"float32"}


def test_mistakes():
    optimizer = l2l.optax_optimizer()
    with pytest.raises(l2l.UserError, match=r"update\(gradients, state, params\)"):
        optimizer.update(jnp.ones(2), optimizer.init(jnp.ones(2)))
    with pytest.raises(l2l.UserError, match='"z" is complex'):
        optimizer.init({"z": jnp.ones(2, jnp.complex64)})
    with pytest.raises(l2l.UserError, match="learning_rate="):
        l2l.optax_optimizer(0.001)
