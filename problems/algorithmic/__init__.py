"""The tasks of "Neural GPUs Learn Algorithms" (Kaiser and Sutskever, 2016, arXiv:1511.08228).

This much needs only NumPy. The model is in `problems.algorithmic.model`.
"""

from problems.algorithmic.batches import BINS, bin_for, get_batch, pad
from problems.algorithmic.scores import accuracy, exact_match, safe_exp
from problems.algorithmic.symbols import to_id, to_symbol, vocabulary_size
from problems.algorithmic.tasks import TASKS, sample

__all__ = [
    "BINS",
    "TASKS",
    "accuracy",
    "bin_for",
    "exact_match",
    "get_batch",
    "pad",
    "safe_exp",
    "sample",
    "to_id",
    "to_symbol",
    "vocabulary_size",
]
