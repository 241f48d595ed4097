"""The benchmark's data, in three splits. Debian's wordnet-base and r-cran-mlbench have the text and tables."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from sklearn import datasets

from problems.data.cifar import CIFAR10
from problems.data.mnist import FASHION_MNIST
from problems.data.sources import CLASSES, Source, load

WORDNET = Path(os.environ.get("WORDNET_DIR", "/usr/share/wordnet"))
MLBENCH = Path(os.environ.get("MLBENCH_DIR", "/usr/lib/R/site-library/mlbench/data"))
GPT_2 = "distilbert/distilgpt2"
CHARACTERS = 128
WORDS = 20_000
TOPICS = 45  # WordNet's lexicographer files, such as noun.animal
USERS = 2000
ITEMS = 1000
SYMBOLS = 32
JOINTS = 4


class Split(NamedTuple):
    """Inputs and targets, with a row for each example."""

    inputs: torch.Tensor
    targets: torch.Tensor


class Data(NamedTuple):
    """A task's three splits."""

    training: Split
    validation: Split
    test: Split


class Sense(NamedTuple):
    """One meaning of a word in WordNet."""

    word: str
    topic: int
    gloss: str


def split(inputs: np.ndarray, targets: np.ndarray, sizes: Sequence[int]) -> Data:
    """Deals examples into three splits of these sizes, in a fixed random order."""
    order = np.random.default_rng(0).permutation(len(inputs))
    *parts, _ = np.split(order, np.cumsum(sizes))
    return Data(*(Split(_tensor(inputs[rows]), _tensor(targets[rows])) for rows in parts))


def _tensor(array: np.ndarray) -> torch.Tensor:
    return torch.tensor(array, dtype=torch.float32 if array.dtype.kind == "f" else torch.int64)


def images_of(source: Source, sizes: Sequence[int]) -> Data:
    """Splits a data set of images, scaled to [0, 1] and with their channels first."""
    images, labels = map(np.concatenate, zip(*load(source).values(), strict=True))
    channels_first = images.reshape(*images.shape[:3], -1).transpose(0, 3, 1, 2)
    return split(channels_first.astype(np.float32) / 255, labels, sizes)


def fashion(size: int) -> Data:
    """Splits Fashion-MNIST, with `size` images to train on."""
    return images_of(FASHION_MNIST, [size, 1000, 5000])


def mislabelled_fashion(size: int, share: float) -> Data:
    """Splits Fashion-MNIST, and draws a share of the training labels anew."""
    data = fashion(size)
    wrong = int(share * size)
    data.training.targets[:wrong] = _tensor(np.random.default_rng(0).integers(CLASSES, size=wrong))
    return data


def noisy_fashion() -> Data:
    """Adds noise to Fashion-MNIST. The targets are the images without it."""
    random = torch.Generator().manual_seed(0)
    return Data(*(Split(x + 0.4 * torch.randn(x.shape, generator=random), x) for x, _ in fashion(20_000)))


def cifar() -> Data:
    """Splits 4,000 of CIFAR-10's images."""
    return images_of(CIFAR10, [2800, 400, 800])


def table(name: str, label: str, sizes: Sequence[int]) -> Data:
    """Reads one of mlbench's tables, with its columns standardized."""
    import rdata  # Only these tables need it.

    frame = rdata.read_rda(MLBENCH / f"{name}.rda", default_encoding="ascii")[name]
    labels = frame.pop(label).cat.codes.to_numpy()
    inputs = frame.to_numpy().astype(float)
    return split((inputs - inputs.mean(axis=0)) / inputs.std(axis=0), labels, sizes)


def friedman() -> Data:
    """Samples Friedman's first function, in its own units and with noise."""
    inputs, targets = datasets.make_friedman1(9000, noise=2.0, random_state=0)
    return split(inputs, targets[:, None], [2000, 2000, 5000])


def arm() -> Data:
    """Samples where the tip of a jointed arm is, without noise."""
    angles = np.random.default_rng(0).uniform(-1.5, 1.5, (57_000, JOINTS))
    tips = np.exp(1j * angles.cumsum(axis=1)).mean(axis=1)
    return split(angles, np.stack([tips.real, tips.imag], axis=1), [50_000, 2000, 5000])


def ratings() -> Data:
    """Samples noisy entries of a matrix of rank 6, in which some items are far more common than others."""
    random = np.random.default_rng(0)
    count = 115_000
    users = random.integers(USERS, size=count)
    items = (ITEMS ** random.random(count)).astype(int)
    tastes = random.normal(0, 0.6, (USERS + ITEMS, 6))
    pairs = np.stack([users, USERS + items], axis=1)
    scores = tastes[pairs].prod(axis=1).sum(axis=1) + random.normal(0, 0.5, count)
    return split(pairs, scores, [100_000, 5000, 10_000])


def sorting() -> Data:
    """Samples sequences of symbols, whose targets are the same symbols in order."""
    symbols = np.random.default_rng(0).integers(SYMBOLS, size=(52_500, 16))
    return split(symbols, np.sort(symbols, axis=1), [50_000, 500, 2000])


def senses_of_wordnet() -> list[Sense]:
    """Reads every sense of every word in WordNet."""
    senses = []
    for part in ("noun", "verb", "adj", "adv"):
        for line in (WORDNET / f"data.{part}").read_text().splitlines():
            if not line.startswith(" "):  # as the licence's lines do
                fields, _, gloss = line.partition(" | ")
                _, topic, _, _, word, *_ = fields.split()
                senses.append(Sense(word.replace("_", " "), int(topic), gloss.strip()))
    return senses


def _padded(rows: Sequence[Sequence[int]], length: int) -> np.ndarray:
    """Pads rows with zeros in front, so that a recurrent model ends on the text."""
    return np.array([([0] * length + list(row))[-length:] for row in rows])


def _predicting_the_next(rows: Sequence[Sequence[int]], length: int, sizes: Sequence[int]) -> Data:
    starts = np.array([row[: length + 1] for row in rows if len(row) > length])
    return split(starts[:, :-1], starts[:, 1:], sizes)


def characters() -> Data:
    """Makes WordNet's definitions into data for predicting the next character."""
    return _predicting_the_next([list(sense.gloss.encode()) for sense in senses_of_wordnet()], 32, [80_000, 200, 1000])


def spellings() -> Data:
    """Makes data for predicting a word's topic from its letters."""
    topics = {sense.word: sense.topic for sense in senses_of_wordnet()}
    letters = _padded([word.encode() for word in topics], 12)
    return split(letters, np.array(list(topics.values())), [30_000, 2000, 5000])


def glosses() -> Data:
    """Makes data for predicting a definition's topic from its words."""
    senses = senses_of_wordnet()
    texts = [re.findall(r"\w+", sense.gloss.lower()) for sense in senses]
    counts = Counter(word for text in texts for word in text)
    ids = {word: rank for rank, (word, _) in enumerate(counts.most_common(WORDS - 1), start=1)}
    rows = _padded([[ids.get(word, 0) for word in reversed(text)] for text in texts], 16)
    return split(rows, np.array([sense.topic for sense in senses]), [100_000, 4000, 10_000])


def dictionary() -> Data:
    """Makes WordNet's entries into data for predicting GPT-2's next token."""
    from transformers import AutoTokenizer  # It is slow to import.

    entries = [f"{sense.word}: {sense.gloss}" for sense in senses_of_wordnet()]
    return _predicting_the_next(AutoTokenizer.from_pretrained(GPT_2)(entries).input_ids, 16, [1000, 100, 400])
