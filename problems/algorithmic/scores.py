"""Scores of a model's outputs."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from problems.algorithmic.symbols import to_symbol
from problems.checks import ProblemError

_TRUSTED_BEAM_SCORE = 10
_LARGEST_PERPLEXITY = 10_000.0


class Errors(NamedTuple):
    """The counts that `accuracy` returns."""

    wrong_tokens: int
    scored_tokens: int
    wrong_sequences: int


def accuracy(
    outputs: ArrayLike,
    targets: ArrayLike,
    *,
    beam_outputs: ArrayLike | None = None,
    beam_scores: ArrayLike | None = None,
    show: int = 0,
    inputs: np.ndarray | None = None,
    task: str = "add",
) -> Errors:
    """Counts errors where the target isn't padding.

    Args:
        outputs: Ids, or logits with a last axis of classes.
        targets: Ids.
        beam_outputs: Ids that count in place of `outputs` where their score is at least 10.
        beam_scores: One for each example, or for each token.
        show: How many examples to print, the wrong ones first.
        inputs: The examples' inputs, to print with them.
        task: Whose symbols to print.

    Returns:
        `(wrong_tokens, scored_tokens, wrong_sequences)`.

    Raises:
        ProblemError: If the shapes don't fit.

    Examples:
        >>> accuracy([[1, 2, 9]], [[1, 3, 0]])
        Errors(wrong_tokens=1, scored_tokens=2, wrong_sequences=1)
    """
    given, wanted = _as_ids(outputs, targets)
    if beam_outputs is not None:
        is_trusted = np.asarray(beam_scores).reshape(len(wanted), -1) >= _TRUSTED_BEAM_SCORE
        from_beam, _ = _as_ids(beam_outputs, wanted)
        given = np.where(is_trusted, from_beam, given)
    is_wrong = (given != wanted) & (wanted != 0)
    has_error = is_wrong.any(axis=1)
    for index in np.argsort(~has_error, kind="stable")[:show]:
        input_rows = np.atleast_2d(0 if inputs is None else inputs[index])
        for row in filter(np.any, input_rows):
            _show("input", row, task)
        _show("output", given[index], task)
        _show("target", wanted[index], task)
    return Errors(int(is_wrong.sum()), int(np.count_nonzero(wanted)), int(has_error.sum()))


def exact_match(outputs: ArrayLike, targets: ArrayLike) -> float:
    """Computes the share of sequences that are right at every position, past the target's end too.

    Args:
        outputs: Ids, or logits with a last axis of classes.
        targets: Ids. Those that are all padding are left out.

    Returns:
        A number from 0 to 1.

    Raises:
        ProblemError: If the shapes don't fit.
    """
    given, wanted = _as_ids(outputs, targets)
    is_right = (given == wanted).all(axis=1)
    return float(is_right[wanted.any(axis=1)].mean())


def safe_exp(x: float) -> float:
    """Computes the perplexity of a loss.

    Args:
        x: A cross-entropy.

    Returns:
        eˣ, up to 10,000.
    """
    return _LARGEST_PERPLEXITY if x >= math.log(_LARGEST_PERPLEXITY) else math.exp(x)


def _as_ids(outputs: ArrayLike, targets: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Converts outputs and targets to ids of the shape `[batch, length]`."""
    given = np.asarray(outputs)
    wanted = np.asarray(targets)
    if given.dtype.kind == "f":
        given = given.argmax(axis=-1)
    if len(given) != len(wanted) or given.size != wanted.size:
        raise ProblemError(f"outputs of shape {given.shape} don't fit targets of shape {wanted.shape}")
    return given.reshape(len(wanted), -1), wanted.reshape(len(wanted), -1)


def _show(label: str, row: np.ndarray, task: str) -> None:
    print(f"{label:>6}:", *(to_symbol(token, task) for token in np.trim_zeros(row, "b")))
