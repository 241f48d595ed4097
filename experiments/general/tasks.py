"""The benchmark's tasks. Neither their data nor their models take part in training `general` or in choosing it."""

import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from pydoc_data.topics import topics
from typing import NamedTuple

import keras
import numpy as np
from keras import layers
from sklearn import datasets

from problems import algorithmic
from problems.algorithmic.model import NeuralGPU
from problems.data.cifar import CIFAR10
from problems.data.mnist import FASHION_MNIST
from problems.data.sources import Source, load

Pair = tuple[np.ndarray, np.ndarray]
Data = tuple[Pair, Pair]  # for training, and held out
CROSS_ENTROPY = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
SQUARED_ERROR = keras.losses.MeanSquaredError()
CONTEXT = 32
CHARACTERS = 128
WORDS = 1000


class Task(NamedTuple):
    data: Callable[[], Data]
    model: Callable[[], keras.Model | NeuralGPU]
    batch_size: int
    steps: int
    loss: keras.Loss = CROSS_ENTROPY


def _split(inputs: np.ndarray, targets: np.ndarray, shuffle: bool = True) -> Data:
    order = np.random.default_rng(0).permutation(len(inputs)) if shuffle else np.arange(len(inputs))
    train, test = np.split(order, [len(inputs) * 4 // 5])
    return (inputs[train], targets[train]), (inputs[test], targets[test])


def _images(source: Source) -> Data:
    def scaled(images: np.ndarray, labels: np.ndarray) -> Pair:
        with_channels = images.reshape(*images.shape[:3], -1)
        return np.float32(with_channels) / 255, labels

    splits = load(source)
    return scaled(*splits["train"]), scaled(*splits["test"])


fashion = partial(_images, FASHION_MNIST)
cifar = partial(_images, CIFAR10)


def fashion_alone() -> Data:
    """The images are their own targets."""
    train, test = (images.reshape(len(images), -1) for images, _ in fashion())
    return (train, train), (test, test)


def cancer() -> Data:
    inputs, labels = datasets.load_breast_cancer(return_X_y=True)
    return _split(np.float32((inputs - inputs.mean(axis=0)) / inputs.std(axis=0)), labels)


def diabetes() -> Data:
    """In its own units: the targets are in the hundreds."""
    inputs, targets = datasets.load_diabetes(return_X_y=True, scaled=False)
    return _split(np.float32(inputs), np.float32(targets[:, None]))


def photograph() -> Data:
    image = datasets.load_sample_image("flower.jpg")
    places = np.indices(image.shape[:2]).reshape(2, -1).T / np.array(image.shape[:2])
    return _split(np.float32(2 * places - 1), np.float32(image.reshape(-1, 3) / 255))


def _manual() -> str:
    """The language reference that comes with Python."""
    return re.sub(r"\s+", " ", " ".join(topics.values()))


def characters() -> Data:
    codes = np.frombuffer(_manual().encode("ascii", "replace"), np.uint8).astype(np.int32)
    windows = np.lib.stride_tricks.sliding_window_view(codes, CONTEXT + 1)[::4]
    return _split(windows[:, :-1], windows[:, 1:], shuffle=False)


def words() -> Data:
    text = re.findall(r"\w+", _manual().lower())
    ids = {word: rank for rank, (word, _) in enumerate(Counter(text).most_common(WORDS - 1), start=1)}
    windows = np.lib.stride_tricks.sliding_window_view(np.array([ids.get(word, 0) for word in text]), 4)
    return _split(windows[:, :-1], windows[:, -1], shuffle=False)


def sums() -> Data:
    def batch(split: str) -> Pair:
        examples = algorithmic.sample("badd", 9, 2000, 0, 33, split)
        inputs, targets = algorithmic.get_batch(examples, 2000, 4, offset=0, bins=[9])
        return inputs, targets[:, 0]

    return batch("train"), batch("test")


def mlp(*sizes: int, activation: str = "relu") -> keras.Model:
    hidden = [layers.Dense(size, activation) for size in sizes[:-1]]
    return keras.Sequential([layers.Flatten(), *hidden, layers.Dense(sizes[-1])])


def residual() -> keras.Model:
    images = keras.Input((28, 28, 1))
    x = layers.Dense(48)(layers.Flatten()(images))
    for _ in range(6):
        x += layers.Dense(48)(layers.Dense(96, "gelu")(layers.LayerNormalization()(x)))
    return keras.Model(images, layers.Dense(10)(x))


def convolutional() -> keras.Model:
    blocks = [layer for size in (16, 32) for layer in (layers.Conv2D(size, 3, activation="relu"), layers.MaxPool2D())]
    return keras.Sequential([*blocks, mlp(64, 10)])


def normalized_convolutional() -> keras.Model:
    def block(size: int) -> list[keras.Layer]:
        return [layers.Conv2D(size, 3, 2, "same"), layers.BatchNormalization(momentum=0.9), layers.ReLU()]

    head = [layers.GlobalAveragePooling2D(), layers.Dropout(0.2), layers.Dense(10)]
    return keras.Sequential([*block(16), *block(32), *block(64), *head])


def autoencoder() -> keras.Model:
    return keras.Sequential([mlp(128, 16, 128, 784), layers.Activation("sigmoid")])


def lstm() -> keras.Model:
    recurrent = layers.LSTM(96, return_sequences=True)
    return keras.Sequential([layers.Embedding(CHARACTERS, 32), recurrent, layers.Dense(CHARACTERS)])


class Positions(keras.Layer):
    def build(self, shape: tuple[int, ...]) -> None:
        self.table = self.add_weight(shape[1:], "uniform")

    def call(self, inputs: keras.KerasTensor) -> keras.KerasTensor:
        return inputs + self.table


def transformer() -> keras.Model:
    ids = keras.Input((CONTEXT,), dtype="int32")
    x = Positions()(layers.Embedding(CHARACTERS, 64)(ids))
    for _ in range(2):
        normalized = layers.LayerNormalization()(x)
        x += layers.MultiHeadAttention(4, 16)(normalized, normalized, use_causal_mask=True)
        x += layers.Dense(64)(layers.Dense(128, "relu")(layers.LayerNormalization()(x)))
    return keras.Model(ids, layers.Dense(CHARACTERS)(layers.LayerNormalization()(x)))


def next_word() -> keras.Model:
    return keras.Sequential([layers.Embedding(WORDS, 32), mlp(64, WORDS, activation="tanh")])


TASKS = {
    "fashion-mlp": Task(fashion, partial(mlp, 128, 10), 128, 1000),
    "fashion-wide": Task(fashion, partial(mlp, 640, 640, 10), 128, 500),
    "fashion-long": Task(fashion, partial(mlp, 32, 10, activation="tanh"), 64, 5000),
    "fashion-residual": Task(fashion, residual, 64, 800),
    "fashion-convolutional": Task(fashion, convolutional, 128, 300),
    "fashion-autoencoder": Task(fashion_alone, autoencoder, 64, 1500, SQUARED_ERROR),
    "cifar-mlp": Task(cifar, partial(mlp, 64, 64, 10), 64, 800),
    "cifar-convolutional": Task(cifar, normalized_convolutional, 64, 500),
    "text-lstm": Task(characters, lstm, 16, 600),
    "text-transformer": Task(characters, transformer, 16, 600),
    "text-next-word": Task(words, next_word, 128, 1500),
    "neural-gpu": Task(sums, lambda: NeuralGPU(algorithmic.vocabulary_size("badd", 33)), 32, 300),
    "cancer": Task(cancer, partial(mlp, 16, 2, activation="sigmoid"), 32, 200),
    "diabetes": Task(diabetes, partial(mlp, 64, 64, 1), 32, 2000, SQUARED_ERROR),
    "photograph": Task(photograph, partial(mlp, 96, 96, 96, 3), 256, 3000, SQUARED_ERROR),
}
