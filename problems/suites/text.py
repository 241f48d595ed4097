"""The suites' text: WordNet's definitions, Shakespeare's plays, pets' names and reviews of food."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from problems.checks import ProblemError
from problems.data.sources import VARIABLE
from problems.suites.tables import rdataset
from problems.suites.task import Data, Split, split, tensor_of

MINI_LM = "sentence-transformers/all-MiniLM-L6-v2"
GPT_2 = "distilbert/distilgpt2"
CHARACTERS = 128
CONTEXT = 32  # characters
WORDS = 20_000
TOPICS = 45  # WordNet's lexicographer files, such as noun.animal
COMMON_TOKENS = 2000

_WORDNET_FOLDER = "/usr/share/wordnet"  # as Debian has it


class Sense(NamedTuple):
    """One meaning of a word in WordNet."""

    word: str
    topic: int
    gloss: str


def definitions() -> Data:
    """Makes WordNet's definitions into data for predicting the next character."""
    texts = [sense.gloss.encode() for sense in _senses()]
    starts = np.array([list(text[: CONTEXT + 1]) for text in texts if len(text) > CONTEXT])
    return split(starts[:, :-1], starts[:, 1:], [80_000, 500, 500])


def spellings() -> Data:
    """Makes data for predicting a word's topic in WordNet from its letters."""
    topics = {sense.word: sense.topic for sense in _senses()}
    letters = _padded([word.encode() for word in topics], 12)
    return split(letters, np.array(list(topics.values())), [30_000, 2000, 4000])


def topics_by_words() -> Data:
    """Makes data for predicting a definition's topic in WordNet from its words."""
    senses = _senses()
    texts = [re.findall(r"\w+", sense.gloss.lower()) for sense in senses]
    counts = Counter(word for text in texts for word in text)
    ids = {word: rank for rank, (word, _) in enumerate(counts.most_common(WORDS - 1), start=1)}
    rows = _padded([[ids.get(word, 0) for word in reversed(text)] for text in texts], 16)
    return split(rows, np.array([sense.topic for sense in senses]), [100_000, 4000, 10_000])


def topics_by_tokens() -> Data:
    """Makes data for predicting a definition's topic in WordNet from its first tokens, as MiniLM has them."""
    senses = _senses()[::20]
    tokens = _mini_lm_tokens([sense.gloss for sense in senses], length=8)
    return split(tokens, np.array([sense.topic for sense in senses]), [4000, 500, 600])


def reviews() -> Data:
    """Makes data for predicting whether a review of food gives five stars, from its first tokens as MiniLM has them."""
    frame = rdataset("modeldata", "training_data")
    tokens = _mini_lm_tokens(list(frame["review"]), length=24)
    return split(tokens, (frame["score"] == "great").to_numpy(), [2800, 500, 700])


def pet_names() -> Data:
    """Makes the distinct names of Seattle's pets into data for predicting the next character."""
    names = rdataset("openintro", "seattlepets")["animal_name"].dropna()
    distinct = sorted({name.lower().encode() for name in names if name.isascii()})
    rows = np.array([list((b"\0" + name).ljust(11, b"\0")[:11]) for name in distinct])
    return split(rows[:, :-1], rows[:, 1:], [6000, 2000, 4000])


def plays() -> Data:
    """Makes Shakespeare's plays into data for predicting the next character."""
    return _predicting_the_next(np.frombuffer(_shakespeare().encode(), np.uint8), CONTEXT, held_out=1000)


@cache
def plays_as_tokens() -> tuple[Data, np.ndarray]:
    """Makes Shakespeare's plays into data for predicting GPT-2's next token among their most common ones.

    Returns:
        The data, whose targets are ranks among those tokens, and the tokens. A rarer target is ignored.
    """
    tokens = np.array(_tokenizer(GPT_2)(_shakespeare(), verbose=False).input_ids)
    common = np.argsort(-np.bincount(tokens), kind="stable")[:COMMON_TOKENS]
    ranks = np.full(tokens.max() + 1, -100)  # PyTorch's cross-entropy ignores that label.
    ranks[common] = np.arange(COMMON_TOKENS)
    windows = _predicting_the_next(tokens, context=16, held_out=150)
    return Data(*(Split(inputs, tensor_of(ranks)[targets]) for inputs, targets in windows)), common


def _predicting_the_next(symbols: np.ndarray, context: int, held_out: int) -> Data:
    """Cuts a text into windows that don't overlap, and deals them into splits."""
    windows = symbols[: len(symbols) - len(symbols) % (context + 1)].reshape(-1, context + 1)
    return split(windows[:, :-1], windows[:, 1:], [len(windows) - 2 * held_out, held_out, held_out])


def _padded(rows: Sequence[Sequence[int]], length: int) -> np.ndarray:
    """Pads rows with zeros in front, so that a recurrent model ends on the text."""
    return np.array([([0] * length + list(row))[-length:] for row in rows])


def _senses() -> list[Sense]:
    """Reads every sense of every word in WordNet."""
    folder = Path(os.environ.get("WORDNET_DIR", _WORDNET_FOLDER))
    senses = []
    for part in ("noun", "verb", "adj", "adv"):
        text = _read(folder / f"data.{part}", "install Debian's wordnet-base, or set WORDNET_DIR to WordNet 3.0's dict")
        for line in text.splitlines():
            if not line.startswith(" "):  # as the licence's lines do
                fields, _, gloss = line.partition(" | ")
                _, topic, _, _, word, *_ = fields.split()
                senses.append(Sense(word.replace("_", " "), int(topic), gloss.strip()))
    return senses


def _shakespeare() -> str:
    path = Path(os.environ.get(VARIABLE, ""), "shakespeare/input.txt").expanduser()
    return _read(path, f"put char-rnn's Tiny Shakespeare in shakespeare/input.txt, in the folder that {VARIABLE} names")


def _read(path: Path, how_to_get_it: str) -> str:
    if not path.is_file():
        raise ProblemError(f"{path} does not exist; {how_to_get_it}")
    return path.read_text(encoding="ascii")


def _mini_lm_tokens(texts: list[str], length: int) -> np.ndarray:
    return np.array(_tokenizer(MINI_LM)(texts, padding="max_length", truncation=True, max_length=length).input_ids)


def _tokenizer(name: str) -> Any:
    from transformers import AutoTokenizer  # It is slow to import.

    return AutoTokenizer.from_pretrained(name)
