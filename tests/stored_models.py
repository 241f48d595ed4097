"""The models behind the files in reference/cf0e343, which that commit wrote with reference/make_cf0e343.py."""

import numpy as np

PRETRAINED = [
    "general",
    "general-2",
    "mnist",
    "mnist-2",
    "mnist-lstm",
    "mnist-lstm-2",
    "mnist-lstm-averaging",
    "quadratic",
]
PINNED_STEPS = 200
SHAPES = {"filter": (2, 2, 2, 3), "kernel": (6, 4), "bias": (4,), "scalar": ()}
STEPS = 12  # of the stored optimizers, which stopped halfway
DECAY = 0.01
TOKENS = np.random.default_rng(0).integers(9, size=(16, 5))
TARGETS = np.random.default_rng(1).normal(size=(16, 5, 2)).astype(np.float32)
RUN = ["--problem=digits", "--num_steps=6", "--unroll_length=3", "--evaluation_period=1", "--evaluation_epochs=2"]
RUNS = {
    "default": RUN,
    "validated": [*RUN, "--recipe=recommended", "--target=validation", "--schedule=constant"],
    "fine-tune": ["--problem=simple", "--num_steps=6", "--recipe=fine-tune", "--schedule=constant"],
}


def sweep_spec(epochs, **more):
    config = {"problem": "digits", "num_steps": 6, "evaluation_period": 1, "evaluation_epochs": 2}
    config["net_options"] = {"layers": {"grid_search": [[2], [3]]}}
    return {"grid": {"run": "train", "stop": {"epoch": epochs}, "config": config | more}}


def drawn(shapes, seed):
    random = np.random.default_rng(seed)
    return {name: np.asarray(random.normal(0, 0.4, shape), np.float32) for name, shape in shapes.items()}


def pinned_inputs():
    """Gradients that don't depend on the steps, so that rounding can't grow. Each has a trend and noise."""
    trend = drawn(SHAPES, 1)
    noises = [drawn(SHAPES, 2 + step) for step in range(PINNED_STEPS)]
    return drawn(SHAPES, 0), [{name: 0.02 * trend[name] + 0.1 * noise[name] for name in SHAPES} for noise in noises]


def flat(arrays):
    return np.concatenate([np.ravel(array) for array in arrays])


def pretrained_steps(name, steps):
    """A row for each step."""
    import jax

    import l2l

    params, gradients = pinned_inputs()
    optimizer = l2l.optax_optimizer(name, steps=steps)
    state = optimizer.init(params)
    update = jax.jit(optimizer.update)
    rows = []
    for gradient in gradients:
        updates, state = update(gradient, state, params)
        params = {key: params[key] + np.asarray(updates[key]) for key in params}
        rows.append(flat(updates[key] for key in SHAPES))
    return np.array(rows)


def torch_model():
    import torch

    model = torch.nn.Sequential(torch.nn.Embedding(9, 4), torch.nn.Tanh(), torch.nn.Linear(4, 2))
    start = drawn({name: weight.shape for name, weight in model.named_parameters()}, 0)
    model.load_state_dict({name: torch.tensor(array) for name, array in start.items()})
    return model


def torch_steps(model, optimizer):
    import torch

    for _ in range(STEPS // 2):
        optimizer.zero_grad()
        (model(torch.tensor(TOKENS)) - torch.tensor(TARGETS)).square().mean().backward()
        optimizer.step()
    return flat(weight.detach().numpy() for weight in model.parameters())


def optax_params(with_attention):
    shapes = {"kernel": (4, 2, 3), "bias": (2, 3)} if with_attention else {"kernel": (4, 6), "bias": (6,)}
    return {"attention": {name: drawn(shapes, seed) for seed, name in enumerate(["query", "key", "value"])}}


def optax_steps(optimizer, params, state):
    import jax
    import optax

    for _ in range(STEPS // 2):
        updates, state = optimizer.update(jax.tree.map(lambda value: jax.numpy.sin(3 * value), params), state, params)
        params = optax.apply_updates(params, updates)
    return params, state


def keras_model():
    import keras

    keras.utils.set_random_seed(0)
    tokens = keras.Input([5], dtype="int32")
    hidden = keras.layers.Embedding(9, 4, name="table")(tokens)
    hidden = keras.layers.MultiHeadAttention(2, 3, use_bias=False, name="attention")(hidden, hidden)
    return keras.Model(tokens, keras.layers.Dense(2, name="head")(hidden))


def keras_steps(model):
    for _ in range(STEPS // 2):
        model.train_on_batch(TOKENS, TARGETS)
    return flat(model.get_weights())
