"""The models that steps.py times. Each trainer returns a function that takes one training step, and waits for it."""

import itertools
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

import l2l

MANY = "300-variables"
TABLE = "table"
PERCEPTRONS = {"perceptron": (784, 256, 256, 10), "small-perceptron": (16, 96, 96, 26)}
MODELS = ["convolutional", "transformer", MANY, *PERCEPTRONS, TABLE]

BATCH_SIZES = {"perceptron": 128, "small-perceptron": 64, TABLE: 256}
USUAL_BATCH_SIZE = 32
CLASSES = 10
CHANNELS = (32, 64, 128)  # each of two 3×3 convolutions with batch normalization, on 32×32 images
BLOCKS = 2
WIDTH = 128
HEADS = 4
LENGTH = 64
WORDS = 1000
SMALL_WIDTH = 16
TABLE_SHAPE = (200_000, 32)
BATCHES = 64  # of the table, whose cost depends on which rows come

Step = Callable[[], object]


class Choice(NamedTuple):
    """The optimizer to time."""

    learned: str | None = None  # a pretrained name or a folder. Without one it is the framework's AdamW.
    has_feedback: bool = False


def widths_of(model: str) -> tuple[int, ...]:
    """Lists a dense model's inputs, and then each layer's outputs."""
    return PERCEPTRONS.get(model) or (SMALL_WIDTH,) * (1 + (150 if model == MANY else 2))


def batch_for(model: str, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(seed)
    size = BATCH_SIZES.get(model, USUAL_BATCH_SIZE)
    if model == "transformer":
        return random.integers(WORDS, size=(size, LENGTH)), random.integers(WORDS, size=(size, LENGTH))
    labels = random.integers(CLASSES, size=size)
    if model == TABLE:
        return random.integers(TABLE_SHAPE[0], size=size), labels
    shape = (32, 32, 3) if model == "convolutional" else widths_of(model)[:1]
    return random.normal(size=(size, *shape)).astype("f"), labels


def keras_network(model: str) -> Any:
    import keras
    from keras import layers

    keras.utils.set_random_seed(0)
    inputs, _ = batch_for(model)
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
    else:
        for width in widths_of(model)[1:]:
            hidden = layers.Dense(width, "tanh")(hidden)
    return keras.Model(first, hidden)


def keras_trainer(model: str, choice: Choice) -> Step:
    import keras

    network = keras_network(model)
    batch = batch_for(model)
    callbacks = [l2l.ValidationFeedback([batch_for(model, seed=1)])] if choice.has_feedback else []

    def step() -> object:
        if not network.compiled:
            optimizer = l2l.KerasOptimizer(choice.learned) if choice.learned else keras.optimizers.AdamW()
            network.compile(optimizer, keras.losses.SparseCategoricalCrossentropy(from_logits=True))
            for callback in callbacks:
                callback.set_model(network)
                callback.on_train_begin()
        for callback in callbacks:
            callback.on_train_batch_begin(0)
        return network.train_on_batch(*batch)

    return step


def optax_trainer(model: str, choice: Choice) -> Step:
    """Keras, on JAX, supplies only the model's function."""
    import jax
    import optax

    network = keras_network(model)
    names = [variable.path for variable in network.trainable_variables]
    params = {variable.path: variable.value for variable in network.trainable_variables}
    statistics = [variable.value for variable in network.non_trainable_variables]
    batches = jax.device_put([batch_for(model), batch_for(model, seed=1)])
    optimizer = cache(lambda: l2l.optax_optimizer(choice.learned) if choice.learned else optax.adamw(0.001))
    state = None

    def loss(params: Any, batch: Any, training: bool) -> jax.Array:
        inputs, labels = batch
        logits, _ = network.stateless_call([params[name] for name in names], statistics, inputs, training=training)
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    @jax.jit
    def advance(params: Any, state: Any, batch: Any, validation_batch: Any) -> Any:
        feedback = {"validation": lambda params: loss(params, validation_batch, False)} if choice.has_feedback else {}
        updates, state = optimizer().update(jax.grad(loss)(params, batch, True), state, params, **feedback)
        return optax.apply_updates(params, updates), state

    def step() -> object:
        nonlocal params, state
        params, state = advance(params, state or optimizer().init(params), *batches)
        return params[names[0]].block_until_ready()

    return step


def torch_network(model: str) -> Any:
    import torch
    from torch import nn

    torch.manual_seed(0)
    network = nn.Sequential()
    if model == "convolutional":
        for before, channels in zip((3, *CHANNELS), CHANNELS, strict=False):
            for size in (before, channels):
                network.extend([nn.Conv2d(size, channels, 3, padding=1), nn.BatchNorm2d(channels), nn.ReLU()])
            network.append(nn.MaxPool2d(2))
        network.extend([nn.Flatten(), nn.Linear(4 * 4 * CHANNELS[-1], CLASSES)])
    elif model == "transformer":
        blocks = [nn.TransformerEncoderLayer(WIDTH, HEADS, 4 * WIDTH, 0, batch_first=True) for _ in range(BLOCKS)]
        network.extend([nn.Embedding(WORDS, WIDTH), *blocks, nn.Linear(WIDTH, WORDS)])
    elif model == TABLE:
        network.append(nn.Embedding(*TABLE_SHAPE, sparse=True))
    else:
        for before, width in itertools.pairwise(widths_of(model)):
            network.extend([nn.Linear(before, width), nn.Tanh()])
            nn.init.xavier_uniform_(network[-2].weight)  # Gradients would otherwise vanish into slow subnormal numbers.
            nn.init.zeros_(network[-2].bias)
    return network


def torch_trainer(model: str, choice: Choice) -> Step:
    import torch

    device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
    network = torch_network(model).to(device)

    def on_device(inputs: np.ndarray, labels: np.ndarray) -> list[torch.Tensor]:
        channels_first = inputs.transpose(0, 3, 1, 2).copy() if model == "convolutional" else inputs
        return [torch.tensor(array, device=device) for array in (channels_first, labels)]

    batches = itertools.cycle([on_device(*batch_for(model, seed)) for seed in range(BATCHES)])

    def next_loss() -> torch.Tensor:
        inputs, labels = next(batches)
        return torch.nn.functional.cross_entropy(network(inputs).flatten(0, -2), labels.flatten())

    @cache
    def optimizer() -> torch.optim.Optimizer:
        if choice.learned:
            return l2l.TorchOptimizer(network, choice.learned, validation=next_loss if choice.has_feedback else None)
        if model == TABLE:
            return torch.optim.SparseAdam(network.parameters())
        return torch.optim.AdamW(network.parameters(), fused=True)

    def step() -> object:
        loss = next_loss()
        loss.backward()
        optimizer().step()
        optimizer().zero_grad()
        return loss.item()

    return step
