"""How right a model's outputs are."""

import math
from typing import Any, NamedTuple

import numpy as np

from problems.algorithmic.symbols import to_symbol
from problems.checks import ProblemError


class Errors(NamedTuple):
    wrong_tokens: int
    scored_tokens: int
    wrong_sequences: int


def _ids(outputs: Any, targets: Any) -> tuple[np.ndarray, np.ndarray]:
    """Outputs and targets as `[batch, length]`. Outputs may be ids or logits."""
    outputs, targets = np.asarray(outputs), np.asarray(targets)
    outputs = outputs.argmax(axis=-1) if outputs.dtype.kind == "f" else outputs
    if len(outputs) != len(targets) or outputs.size != targets.size:
        raise ProblemError(f"outputs of shape {outputs.shape} don't fit targets of shape {targets.shape}")
    return outputs.reshape(len(targets), -1), targets.reshape(len(targets), -1)


def accuracy(
    outputs: Any,
    targets: Any,
    *,
    beam_outputs: Any = None,
    beam_scores: Any = None,
    show: int = 0,
    inputs: Any = None,
    task: str = "add",
) -> Errors:
    """Errors where the target isn't padding. A beam's output counts instead where its score is at least 10.

    It prints `show` examples, the wrong ones first.
    """
    outputs, targets = _ids(outputs, targets)
    if beam_outputs is not None:
        outputs = np.where(np.reshape(beam_scores, (len(targets), -1)) >= 10, _ids(beam_outputs, targets)[0], outputs)
    wrong = (outputs != targets) & (targets != 0)
    for index in np.argsort(~wrong.any(axis=1), kind="stable")[:show]:
        rows = [] if inputs is None else [row for row in np.atleast_2d(inputs[index]) if row.any()]
        for label, row in [*(("input", row) for row in rows), ("output", outputs[index]), ("target", targets[index])]:
            print(f"{label:>6}:", *(to_symbol(token, task) for token in np.trim_zeros(row, "b")))
    return Errors(int(wrong.sum()), int(np.count_nonzero(targets)), int(wrong.any(axis=1).sum()))


def exact_match(outputs: Any, targets: Any) -> float:
    """The share of sequences that are right at every position, past the target's end too."""
    outputs, targets = _ids(outputs, targets)
    return float((outputs == targets).all(axis=1)[targets.any(axis=1)].mean())


def safe_exp(x: float) -> float:
    """The perplexity of a loss: eˣ, up to 10,000."""
    return 10_000.0 if x >= math.log(10_000) else math.exp(x)
