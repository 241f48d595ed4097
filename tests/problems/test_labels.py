"""A user's targets are read as they were meant, or refused with the cause."""

import numpy as np
import pytest
from parameterized import parameterized

import l2l
import problems
from problems import ProblemError

INPUTS = np.arange(8.0).reshape(4, 2)
CLASSES = [0, 1, 1, 0]
WORDS = np.array(["cat", "dog"])[CLASSES]


def first_losses(data):
    problem = problems.classification(data, held_out=0)
    return l2l.MetaOptimizer(net={"net": "Sgd"}).meta_loss(problem, 1, seed=0).update().losses.tolist()


@parameterized.expand([(WORDS,), (WORDS[:, None],), (WORDS.astype("S")[:, None],), (np.eye(2)[CLASSES],)])
def test_ways_to_save_classes(labels):
    np.savez("data.npz", x=INPUTS, y=labels)
    assert first_losses("data.npz") == first_losses((INPUTS, CLASSES))


def test_text_from_pandas():
    assert first_losses((INPUTS, WORDS.astype(object)[:, None])) == first_losses((INPUTS, CLASSES))


@parameterized.expand(
    [
        ([[0.2, 3.1]] * 4, "aren't one-hot.*use regression"),
        ([[1, 0], [1, 1], [0, 1], [1, 0]], "row 1 has 2 ones.*multi-label"),
        ([[1, 0], [1, 0], [0, 0], [1, 0]], "row 2 has 0 ones"),
        ([[1, 0], [np.nan, np.nan], [0, 1], [1, 0]], "row 1 is NaN"),
        ([0, 1, np.nan, 1], "row 2 is NaN"),
        ([0, 1, np.inf, 1], "row 2 is infinite"),
        (np.array(["cat", None, "dog", "dog"], object), "row 1 .* missing"),
        (np.array(["cat", "dog", np.nan, "dog"], object), "row 2 .* missing"),
    ]
)
def test_targets_that_are_not_classes(targets, message):
    with pytest.raises(ProblemError, match=message):
        problems.classification((INPUTS, targets))


def test_a_file_of_objects_says_how_to_save_it():
    np.savez("data.npz", x=INPUTS, y=WORDS.astype(object))
    with pytest.raises(ProblemError, match=r'"y" in data\.npz .*astype\(str\)'):
        problems.classification("data.npz")


@parameterized.expand(
    [
        ("digits", {"batch_size": 10**10}),
        ("digits", {"layers": [10**5, 10**5]}),
        ("digits", {"layers": [1] * 20_000}),
        ("simple_multi_optimizer", {"num_dims": 10**9}),
        ("quadratic", {"batch_size": 10**9}),
        ("neural_gpu", {"maps": 10**6}),
        ("neural_gpu", {"length": 10**9}),
    ]
)
def test_sizes_past_a_limit(name, options):
    with pytest.raises(ProblemError, match=r"past the limit.*lower"):
        getattr(problems, name)(**options)
