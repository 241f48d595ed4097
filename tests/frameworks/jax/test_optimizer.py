from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import l2l
from tests.helpers import ROOT, assert_close, python, sgd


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
    theirs = optax.chain(optax.add_decayed_weights(0.1 / 1000), optax.sgd(schedule))
    found, expected = (trained(optax.chain(optax.clip_by_global_norm(0.1), own), 5)[0] for own in (ours, theirs))
    assert_close(leaves(found), leaves(expected), 1e-6)


@pytest.mark.parametrize(("file", "steps"), [("optax.npz", None), ("optax_with_steps.npz", 30)])
def test_a_state_of_version_1_goes_on(file, steps):
    stored = np.load(ROOT / "tests/reference/version-1" / file)
    optimizer = l2l.optax_optimizer(steps=steps, version_1_state=True)
    structure = jax.tree.structure((new_params(), optimizer.init(new_params())))
    params, state = structure.unflatten([jnp.asarray(stored[name]) for name in stored.files])
    end, _ = trained(optimizer, 27, params, state)
    assert_close(leaves(end), leaves(trained(optimizer, 30)[0]), 1e-2)
    assert loss(end) < 0.1 * loss(new_params())


def test_steps_can_be_injected():
    injected = optax.inject_hyperparams(l2l.optax_optimizer)(steps=30)
    found, expected = (trained(own, 30)[0] for own in (injected, l2l.optax_optimizer(steps=30)))
    assert_close(leaves(found), leaves(expected), 1e-3)
    assert loss(found) < 0.2 * loss(new_params())


def test_half_precision_integers_and_parameters_without_a_net():
    params = {"half": jnp.ones(2, jnp.bfloat16), "count": jnp.arange(2), "kept": jnp.ones(2)}
    adam = l2l.MetaOptimizer(net={"net": "Adam"})
    with pytest.raises(l2l.UserError, match=r"no net.*kept"):
        l2l.optax_optimizer(adam, {"net": ["half"]}).init(params)
    optimizer = l2l.optax_optimizer(adam, {"net": ["half"], "frozen": ["kept"]}, learning_rate=250.0)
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


@pytest.mark.parametrize("start", ["other values", "shapes alone"])
def test_values_are_first_looked_at_in_the_first_update(start):
    random = np.random.default_rng(0)
    params = {"kernel": jnp.asarray(random.normal(size=(64, 2)) @ random.normal(size=(2, 32)), "f")}  # as if trained
    optimizer = l2l.optax_optimizer(steps=10)
    if start == "other values":
        state = optimizer.init({"kernel": jnp.asarray(random.normal(size=(64, 32)), "f")})
    else:
        state = jax.tree.map(lambda spec: jnp.zeros(spec.shape, spec.dtype), jax.eval_shape(optimizer.init, params))
    found, expected = (optimizer.update(params, own, params)[0] for own in (state, optimizer.init(params)))
    assert_close(found, expected, 0)
    assert np.isfinite(found["kernel"]).all()


@pytest.mark.parametrize("other", ["general", "adapted"])
def test_a_state_of_other_nets_is_refused(other):
    adapted = l2l.pretrained("general-3")
    adapted.nets["cw"].weights[-1].assign_add(np.ones(8))
    optimizer = l2l.optax_optimizer(adapted if other == "adapted" else other)
    params = new_params()
    state = l2l.optax_optimizer().init(params)
    if other == "adapted":  # It has the same structure, so a checkpoint library would restore its leaves.
        state = jax.tree.structure(optimizer.init(params)).unflatten(jax.tree.leaves(state))
    with pytest.raises(l2l.UserError, match="other nets"):
        jax.jit(optimizer.update)(params, state, params)


def test_extra_arguments_and_tree_map_params():
    optimizer = optax.chain(l2l.optax_optimizer(), optax.contrib.reduce_on_plateau())
    params = new_params()
    expected, _ = l2l.optax_optimizer().update(params, l2l.optax_optimizer().init(params), params, value=1.0)
    state = optax.tree_map_params(optimizer, lambda leaf, _: leaf, optimizer.init(params), params)
    assert_close(leaves(optimizer.update(params, state, params, value=1.0)[0]), leaves(expected), 0)


def test_injected_hyperparameters_compile_nothing_anew_outside_jit(caplog):
    optimizer = optax.inject_hyperparams(l2l.optax_optimizer)(learning_rate=optax.linear_schedule(1, 0, 9), steps=9)
    params = new_params()
    state = optimizer.init(params)
    for step in range(4):
        with jax.log_compiles(step > 1):
            _, state = optimizer.update(params, state, params)
    assert "Compiling" not in caplog.text


SHARDED = """
import jax, numpy as np, optax, l2l
from jax.sharding import AxisType, NamedSharding, PartitionSpec
jax.config.update("jax_num_cpu_devices", 2)
random = np.random.default_rng(0)
params = {"kernel": random.normal(size=(8, 6)).astype("f"), "bias": random.normal(size=6).astype("f")}
optimizer = l2l.optax_optimizer(steps=3)

def step(params, state):
    updates, state = optimizer.update(jax.tree.map(jax.numpy.sin, params), state, params)
    return optax.apply_updates(params, updates), state

def trained(params, step):
    state = optimizer.init(params)
    for _ in range(3):
        params, state = step(params, state)
    return params

expected = trained(params, step)
mesh = jax.make_mesh([2], ["x"], axis_types=(AxisType.Explicit,))
with (getattr(jax, "set_mesh", None) or jax.sharding.use_mesh)(mesh):
    sharded = jax.device_put(params, NamedSharding(mesh, PartitionSpec("x")))
    for own_step in (step, jax.jit(step)):
        found = trained(sharded, own_step)
        assert found["kernel"].sharding.is_equivalent_to(sharded["kernel"].sharding, 2)
        for name in params:
            np.testing.assert_allclose(found[name], expected[name], atol=1e-5)
"""


def test_explicit_sharding_takes_the_steps_of_one_device():
    done = python("-c", SHARDED)
    assert done.returncode == 0, done.stderr
