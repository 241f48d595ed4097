"""The models that steps.py times. Each trainer returns a function that takes one training step, and waits for it."""

import itertools
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

import l2l

MANY = "300-variables"
MODELS = ["convolutional", "transformer", MANY, "perceptron"]

BATCH = 32
CLASSES = 10
CHANNELS = (32, 64, 128)  # each of two 3×3 convolutions with batch normalization, on 32×32 images
BLOCKS = 2
WIDTH = 128
HEADS = 4
LENGTH = 64
WORDS = 1000
SMALL_WIDTH = 16
PERCEPTRON = (784, 256, 256, CLASSES)

Step = Callable[[], object]


def small_layers(model: str) -> int:
    """Counts a small model's layers, each of which has a matrix and a bias."""
    return 150 if model == MANY else 2


def batch_for(model: str) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    if model == "transformer":
        return random.integers(WORDS, size=(BATCH, LENGTH)), random.integers(WORDS, size=(BATCH, LENGTH))
    shape = {"convolutional": (32, 32, 3), "perceptron": PERCEPTRON[:1]}.get(model, (SMALL_WIDTH,))
    return random.normal(size=(BATCH, *shape)).astype("f"), random.integers(CLASSES, size=BATCH)


def keras_trainer(model: str, is_learned: bool) -> Step:
    import keras
    from keras import layers

    keras.utils.set_random_seed(0)
    inputs, labels = batch_for(model)
    hidden = first = keras.Input(inputs.shape[1:], dtype=inputs.dtype.name)
    if model == "convolutional":
        for channels in CHANNELS:
            for _ in range(2):
                hidden = layers.ReLU()(layers.BatchNormalization()(layers.Conv2D(channels, 3, padding="same")(hidden)))
            hidden = layers.MaxPool2D()(hidden)
        hidden = layers.Dense(CLASSES)(layers.Flatten()(hidden))
    elif model == "transformer":
        hidden = layers.Embedding(WORDS, WIDTH)(hidden)
        for _ in range(BLOCKS):
            attended = layers.MultiHeadAttention(HEADS, WIDTH // HEADS)(hidden, hidden)
            hidden = layers.LayerNormalization()(hidden + attended)
            widened = layers.Dense(4 * WIDTH, "relu")(hidden)
            hidden = layers.LayerNormalization()(hidden + layers.Dense(WIDTH)(widened))
        hidden = layers.Dense(WORDS)(hidden)
    elif model == "perceptron":
        for size in PERCEPTRON[1:]:
            hidden = layers.Dense(size, "tanh")(hidden)
    else:
        for _ in range(small_layers(model)):
            hidden = layers.Dense(SMALL_WIDTH, "tanh")(hidden)
    network = keras.Model(first, hidden)

    def step() -> object:
        if not network.compiled:
            optimizer = l2l.KerasOptimizer() if is_learned else keras.optimizers.AdamW()
            network.compile(optimizer, keras.losses.SparseCategoricalCrossentropy(from_logits=True))
        return network.train_on_batch(inputs, labels)

    return step


def torch_trainer(model: str, is_learned: bool) -> Step:
    import torch
    from torch import nn

    torch.manual_seed(0)
    device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
    inputs, labels = (torch.tensor(array, device=device) for array in batch_for(model))
    network = nn.Sequential()
    if model == "convolutional":
        inputs = inputs.permute(0, 3, 1, 2).contiguous()
        for before, channels in zip((3, *CHANNELS), CHANNELS, strict=False):
            for size in (before, channels):
                network.extend([nn.Conv2d(size, channels, 3, padding=1), nn.BatchNorm2d(channels), nn.ReLU()])
            network.append(nn.MaxPool2d(2))
        network.extend([nn.Flatten(), nn.Linear(4 * 4 * CHANNELS[-1], CLASSES)])
    elif model == "transformer":
        blocks = [nn.TransformerEncoderLayer(WIDTH, HEADS, 4 * WIDTH, 0, batch_first=True) for _ in range(BLOCKS)]
        network.extend([nn.Embedding(WORDS, WIDTH), *blocks, nn.Linear(WIDTH, WORDS)])
    elif model == "perceptron":
        for before, size in itertools.pairwise(PERCEPTRON):
            network.extend([nn.Linear(before, size), nn.Tanh()])
    else:
        for _ in range(small_layers(model)):
            network.extend([nn.Linear(SMALL_WIDTH, SMALL_WIDTH), nn.Tanh()])
            nn.init.xavier_uniform_(network[-2].weight)  # Gradients would otherwise vanish into slow subnormal numbers.
            nn.init.zeros_(network[-2].bias)
    network.to(device)
    optimizer = cache(lambda: l2l.TorchOptimizer(network) if is_learned else torch.optim.AdamW(network.parameters()))

    def step() -> object:
        loss = nn.functional.cross_entropy(network(inputs).flatten(0, -2), labels.flatten())
        loss.backward()
        optimizer().step()
        optimizer().zero_grad()
        return loss.item()

    return step


def optax_trainer(model: str, is_learned: bool) -> Step:
    import jax
    import optax

    inputs, labels = batch_for(model)
    keys = jax.random.split(jax.random.key(0), small_layers(model))
    start = jax.nn.initializers.glorot_uniform()
    params = [(start(key, (SMALL_WIDTH, SMALL_WIDTH)), jax.numpy.zeros(SMALL_WIDTH)) for key in keys]
    optimizer = cache(lambda: l2l.optax_optimizer() if is_learned else optax.adamw(0.001))
    state = None

    def loss(params: Any) -> jax.Array:
        hidden = inputs
        for w, b in params:
            hidden = jax.nn.tanh(hidden @ w + b)
        return optax.softmax_cross_entropy_with_integer_labels(hidden, labels).mean()

    @jax.jit
    def advance(params: Any, state: Any) -> Any:
        updates, state = optimizer().update(jax.grad(loss)(params), state, params)
        return optax.apply_updates(params, updates), state

    def step() -> object:
        nonlocal params, state
        params, state = advance(params, state or optimizer().init(params))
        return params[0][0].block_until_ready()

    return step
