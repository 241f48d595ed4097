"""The tasks that designs and weights are chosen on. Their models start as Keras's do, and the benchmark's don't."""

import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from pydoc_data.topics import topics

import numpy as np
import torch
from sklearn import datasets
from torch import nn
from torch.nn import functional

from problems import algorithmic
from problems.suites import data, models
from problems.suites.held_out import Task
from problems.suites.models import Apply, Residual, mlp

CONTEXT = 32
WORDS = 1000
SUM_SYMBOLS = algorithmic.vocabulary_size("badd", 33)
MINI_LM = "sentence-transformers/all-MiniLM-L6-v2"
DINO = "facebook/dinov2-small"


def _in_order(inputs: np.ndarray, targets: np.ndarray, held_out: int) -> data.Data:
    """Splits windows of a text. They overlap, so the held-out ones come from its end."""
    border = len(inputs) * 4 // 5
    training = data.split(inputs[:border], targets[:border], [border, 0, 0]).training
    return data.split(inputs[border:], targets[border:], [0, held_out, held_out])._replace(training=training)


def fashion_alone() -> data.Data:
    """Makes Fashion-MNIST's images their own targets."""
    return data.Data(*(data.Split(images, images.flatten(1)) for images, _ in data.fashion(60_000)))


def cancer() -> data.Data:
    """Splits the Wisconsin breast cancer data, with its columns standardized."""
    inputs, labels = datasets.load_breast_cancer(return_X_y=True)
    return data.split((inputs - inputs.mean(axis=0)) / inputs.std(axis=0), labels, [269, 150, 150])


def diabetes() -> data.Data:
    """Splits the diabetes data of Efron et al. in its own units, where the targets are in the hundreds."""
    inputs, targets = datasets.load_diabetes(return_X_y=True, scaled=False)
    return data.split(inputs, targets[:, None], [242, 100, 100])


def photograph() -> data.Data:
    """Makes data for predicting a photograph's colour from a pixel's place."""
    image = datasets.load_sample_image("flower.jpg")
    places = np.indices(image.shape[:2]).reshape(2, -1).T / np.array(image.shape[:2])
    return data.split(2 * places - 1, image.reshape(-1, 3) / 255, [200_000, 2000, 5000])


def _manual() -> str:
    """Gives the language reference that comes with Python."""
    return re.sub(r"\s+", " ", " ".join(topics.values()))


def characters() -> data.Data:
    """Makes Python's language reference into data for predicting the next character."""
    codes = np.frombuffer(_manual().encode("ascii", "replace"), np.uint8)
    windows = np.lib.stride_tricks.sliding_window_view(codes, CONTEXT + 1)[::4]
    return _in_order(windows[:, :-1], windows[:, 1:], 200)


def words() -> data.Data:
    """Makes Python's language reference into data for predicting the next word."""
    text = re.findall(r"\w+", _manual().lower())
    ids = {word: rank for rank, (word, _) in enumerate(Counter(text).most_common(WORDS - 1), start=1)}
    windows = np.lib.stride_tricks.sliding_window_view(np.array([ids.get(word, 0) for word in text]), 4)
    return _in_order(windows[:, :-1], windows[:, -1], 2000)


def sums() -> data.Data:
    """Samples binary sums."""
    examples = algorithmic.sample("badd", 13, 3000, 0, 33, "train")
    inputs, targets = algorithmic.get_batch(examples, 3000, 1, offset=0, bins=[13])
    return data.split(inputs[:, 0], targets[:, 0], [2400, 200, 400])


def sections() -> data.Data:
    """Makes data for predicting which of the reference's 8 longest pages a few words are from."""
    from transformers import AutoTokenizer  # It is slow to import.

    tokenizer = AutoTokenizer.from_pretrained(MINI_LM)
    pages = sorted(topics.values(), key=len)[-8:]
    pieces = [tokenizer(re.findall(r"\w+", page), is_split_into_words=True, verbose=False).input_ids for page in pages]
    rows = np.array([ids[:2400] for ids in pieces]).reshape(-1, 12)
    return data.split(rows, np.arange(len(rows)) * len(pages) // len(rows), [1000, 240, 360])


def residual() -> nn.Module:
    """Makes an MLP of six residual blocks, with layer normalization."""
    blocks = [Residual(nn.LayerNorm(48), mlp(48, 96, 48, activation=nn.GELU)) for _ in range(6)]
    return nn.Sequential(mlp(784, 48), *blocks, nn.Linear(48, 10))


def convolutional() -> nn.Module:
    """Makes two convolutions with pooling, and an MLP."""
    blocks = [nn.Sequential(nn.Conv2d(*sizes, 3), nn.ReLU(), nn.MaxPool2d(2)) for sizes in ((1, 16), (16, 32))]
    return nn.Sequential(*blocks, mlp(800, 64, 10))


def normalized_convolutional() -> nn.Module:
    """Makes three strided convolutions with batch normalization."""
    sizes = ((3, 16), (16, 32), (32, 64))
    blocks = [nn.Sequential(nn.Conv2d(*pair, 3, 2, 1), nn.BatchNorm2d(pair[1]), nn.ReLU()) for pair in sizes]
    return nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(1), nn.Dropout(0.2), mlp(64, 10))


def autoencoder() -> nn.Module:
    """Makes an autoencoder with a code of 16 numbers."""
    return nn.Sequential(mlp(784, 128, 16, 128, 784), nn.Sigmoid())


def lstm() -> nn.Module:
    """Makes an LSTM that predicts the next character."""
    recurrent = [nn.LSTM(32, 96, batch_first=True), Apply(lambda pair: pair[0])]
    return nn.Sequential(nn.Embedding(data.CHARACTERS, 32), *recurrent, nn.Linear(96, data.CHARACTERS))


def next_word() -> nn.Module:
    """Makes an MLP on the embeddings of three words."""
    return nn.Sequential(nn.Embedding(WORDS, 32), mlp(96, 64, WORDS, activation=nn.Tanh))


class NeuralGPU(nn.Module):
    """A convolutional GRU that runs as many times as its input is long."""

    def __init__(self, maps: int = 24) -> None:
        super().__init__()
        self.embedding = nn.Embedding(SUM_SYMBOLS, maps)
        self.gates = nn.Conv1d(maps, 2 * maps, 3, padding=1)
        self.candidate = nn.Conv1d(maps, maps, 3, padding=1)
        self.output = nn.Linear(maps, SUM_SYMBOLS)

    def forward(self, symbols: torch.Tensor) -> torch.Tensor:
        state = self.embedding(symbols).mT
        for _ in range(symbols.shape[1]):
            reset, keep = (self.gates(state) + 1).sigmoid().chunk(2, dim=1)
            state = torch.lerp(self.candidate(reset * state).tanh(), state, keep)
        return self.output(state.mT)


class Pretrained(nn.Module):
    """An encoder's first blocks, with a new last layer. Its embeddings stay as they are."""

    def __init__(self, name: str, classes: int) -> None:
        from transformers import AutoModel  # It is slow to import.

        super().__init__()
        self.body = AutoModel.from_pretrained(name, num_hidden_layers=3).requires_grad_(False)
        self.body.encoder.requires_grad_(True)
        self.head = nn.Linear(self.body.config.hidden_size, classes)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.head(self.body(inputs).last_hidden_state.mean(1))


def dino() -> nn.Module:
    """Loads DINOv2's first blocks, for CIFAR-10."""
    scaled = Apply(lambda images: (images - models.IMAGENET_MEAN) / models.IMAGENET_STD)
    return nn.Sequential(scaled, nn.Upsample(42, mode="bilinear"), Pretrained(DINO, 10))


def _as_in_keras(build: Callable[[], nn.Module]) -> nn.Module:
    model = build()
    for layer in model.modules():
        for name, weight in layer.named_parameters(recurse=False):
            if isinstance(layer, nn.Embedding):
                nn.init.uniform_(weight, -0.05, 0.05)
            elif weight.dim() > 1:
                nn.init.xavier_uniform_(weight)
            elif "bias" in name:
                nn.init.zeros_(weight)
    return model


_fashion = partial(data.fashion, 60_000)
_regression = partial(Task, loss=functional.mse_loss)
_fine_tuning = partial(Task, first_rates=(1e-4, 3e-4, 1e-3), checks=10)
_FROM_SCRATCH = {
    "fashion-mlp": Task(_fashion, partial(mlp, 784, 128, 10), 128, 1000),
    "fashion-wide": Task(_fashion, partial(mlp, 784, 640, 640, 10), 128, 500, first_rates=(1e-3, 3e-3, 1e-2)),
    "fashion-long": Task(_fashion, partial(mlp, 784, 32, 10, activation=nn.Tanh), 64, 5000),
    "fashion-residual": Task(_fashion, residual, 64, 800),
    "fashion-convolutional": Task(_fashion, convolutional, 128, 300),
    "fashion-autoencoder": _regression(fashion_alone, autoencoder, 64, 1500),
    "cifar-mlp": Task(data.cifar, partial(mlp, 3072, 64, 64, 10), 64, 800),
    "cifar-convolutional": Task(data.cifar, normalized_convolutional, 64, 500),
    "text-lstm": Task(characters, lstm, 16, 600),
    "text-transformer": Task(characters, partial(models.transformer, data.CHARACTERS, CONTEXT, 64, 2, True), 16, 600),
    "text-next-word": Task(words, next_word, 128, 1500),
    "neural-gpu": Task(sums, NeuralGPU, 32, 300),
    "cancer": Task(cancer, partial(mlp, 30, 16, 2, activation=nn.Sigmoid), 32, 200),
    "diabetes": _regression(diabetes, partial(mlp, 10, 64, 64, 1), 32, 2000),
    "photograph": _regression(photograph, partial(mlp, 2, 96, 96, 96, 3), 256, 3000),
}
DEVELOPMENT = {
    "minilm": _fine_tuning(sections, partial(Pretrained, MINI_LM, 8), 8, 200),
    "dino": _fine_tuning(data.cifar, dino, 12, 200),
    **{name: task._replace(model=partial(_as_in_keras, task.model)) for name, task in _FROM_SCRATCH.items()},
}
