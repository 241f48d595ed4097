import math
import re

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from parameterized import parameterized

from problems import ProblemError
from problems import algorithmic as alg
from problems.algorithmic import language
from problems.algorithmic.model import Curriculum, DiagonalNeuralGPU, NeuralGPU, pretrained
from problems.algorithmic.tasks import shortest
from tests.helpers import python

SEEDS = st.integers(0, 1000)


def value(digits, base):
    return sum((digit - 1) * base**place for place, digit in enumerate(digits))


@given(st.sampled_from([("add", 10), ("badd", 2), ("qadd", 4), ("mul", 10), ("bmul", 2)]), st.integers(3, 90), SEEDS)
def test_arithmetic(kind, length, seed):
    (task, base), size = kind, (length - 1) // 2
    for tokens, target in alg.sample(task, length, 5, seed):
        a, b = value(tokens[:size], base), value(tokens[size + 1 :], base)
        assert (len(tokens), tokens[size]) == (2 * size + 1, 11 if "add" in task else 12)
        assert value(target, base) == (a + b if "add" in task else a * b)
        assert max(target) <= base
        assert target == [1] or target[-1] != 1


@given(st.integers(3, 12), st.integers(3, 6), SEEDS)
def test_symbol_tasks(n, nclass, seed):
    def each(task):
        return [(np.array(tokens), target) for tokens, target in alg.sample(task, n, 6, seed, nclass)]

    expected = {
        "id": lambda x: x,
        "rev": np.flip,
        "sort": np.sort,
        "left": lambda x: [x[0]],
        "right": lambda x: [x[n - 1]],
        "left-shift": lambda x: np.roll(x, -1),
        "right-shift": lambda x: np.roll(x, 1),
        "dup": lambda x: np.pad(np.tile(x[: n // 2], 2), (0, n % 2)),
        "rev2": lambda x: x.reshape(n // 2, 2)[::-1].ravel(),
        "kvsort": lambda x: x.reshape(n // 2, 2)[np.argsort(x[::2], kind="stable")].ravel(),
        "search": lambda x: [[*x[1::2][x[:-1:2] == x[(n - 1) // 2 * 2]], nclass][0]],
    }
    for task, function in expected.items():
        assert all(list(function(tokens)) == target for tokens, target in each(task)), task
    for tokens, target in each("incr"):
        assert len(target) == n
        assert value(target, nclass - 1) == (value(tokens.tolist(), nclass - 1) + 1) % (nclass - 1) ** n


@parameterized.expand(alg.TASKS)
def test_every_task(task):
    for length in (shortest(task), 21):
        train, test = (alg.sample(task, length, 200, 1, split=split) for split in ("train", "test"))
        assert train == alg.sample(task, length, 200, 1) != alg.sample(task, length, 200, 2)
        identity = {"progeval": lambda example: example[0][0], "progsynth": lambda example: example[1]}.get(
            task, lambda e: e[0]
        )
        assert not {str(identity(example)) for example in train} & {str(identity(example)) for example in test}
        ids = np.unique(np.concatenate(alg.get_batch(train, 200, offset=0, bins=[length]), axis=1)).tolist()
        assert ids[-1] < alg.vocabulary_size(task)
        assert [alg.to_id(alg.to_symbol(token, task), task) for token in ids] == ids
    with pytest.raises(ProblemError, match="at least"):
        alg.sample(task, shortest(task) - 1, 1, 0)


def test_too_few_examples_for_two_splits():
    assert len(alg.TASKS) == 19
    with pytest.raises(ProblemError, match="too few for two splits"):
        alg.sample("id", 5, 1, 0, nclass=2)


@parameterized.expand(
    [
        ("b = map(sq, a);out = sum(b);", [1, -2, 3], 14),
        ("out = c_scan(sub, a);", [1, 5, 2], [1, 4, -2]),
        ("out = map(div_two, a);", [-3, 3], [-2, 1]),
        ("b = filter(neg, a);out = c_max(b);", [1], 100),
        ("b = c_head(a);out = c_access(b, a);", [-1, 7], 100),
        ("b = c_head(a);out = c_drop(b, a);", [-1, 7], [7]),
        ("b = sorted(a);out = c_zipwith(mul, a, b);", [3, 1], [3, 3]),
        ("out = c_count(odd, a);", [-3, 2, 5], 2),
    ]
)
def test_programs(program, given, output):
    assert language.run(program, given) == output


@parameterized.expand(["out = sum(sq);", "out = __import__(a);", "b = sum(a);", "b = sum(a);out = sorted(b);"])
def test_bad_programs(program):
    with pytest.raises(ProblemError):
        language.run(program, [1])


@given(st.integers(7, 45), SEEDS)
def test_program_tasks(length, seed):
    def words(ids):
        return [alg.to_symbol(token, "progeval") for token in ids]

    def numbers(own):
        return [int(word) for word in own if word != "<end>"]

    cases = [(words(p), words(given), words(output)) for (p, given), output in alg.sample("progeval", length, 3, seed)]
    for rows, program in alg.sample("progsynth", length, 3, seed):
        assert len(rows) == 3
        cases += [(words(program), row[: row.index("<end>")], row[row.index("<end>") :]) for row in map(words, rows)]
    for program, inputs, output in cases:
        text = "".join(program)
        assert np.ravel(language.run(text, numbers(inputs))).tolist() == numbers(output)
        assert all(-15 <= number <= 14 for number in numbers(inputs))
        assert program.count(";") <= max(1, length // 10)
        assert all(program.count(name) > 1 for name in re.findall(r"\b([a-z])=", text))


def test_bins_and_batches():
    assert (alg.bin_for(1), alg.pad(1), alg.pad(257), alg.pad(4001, [8, 5000])) == (0, 2, 257, 5000)
    with pytest.raises(ProblemError, match="past the last bin"):
        alg.pad(258)
    inputs, targets = alg.get_batch([([1], [2]), ([3, 4, 5], [6])], 2, height=2, offset=1, bins=[4])
    assert (inputs.dtype, inputs.shape, targets.shape) == (np.int32, (2, 2, 4), (2, 1, 4))
    assert (inputs[0].tolist(), targets[0].tolist()) == ([[3, 4, 5, 0], [0] * 4], [[6, 0, 0, 0]])


def test_scores(capsys):
    targets, outputs = np.array([[[1, 2, 0]], [[3, 4, 0]]]), np.array([[1, 2, 9], [3, 5, 0]])
    assert alg.accuracy(np.eye(10)[outputs], targets, show=1, inputs=targets) == (1, 4, 1)
    assert capsys.readouterr().out.split() == ["input:", "2", "3", "output:", "2", "4", "target:", "2", "3"]
    assert alg.accuracy(outputs, targets, beam_outputs=[[7, 7, 7], [3, 4, 0]], beam_scores=[9.9, 10]) == (0, 4, 0)
    assert (alg.exact_match(outputs, targets), alg.exact_match(targets, targets)) == (0, 1)
    assert (alg.safe_exp(0), alg.safe_exp(1e9), math.isnan(alg.safe_exp(math.nan))) == (1, 10_000, True)


def test_data_needs_no_tensorflow():
    script = "import sys, problems.algorithmic as a; a.sample('progeval', 20, 1, 0); print('tensorflow' in sys.modules)"
    assert python("-c", script).stdout == "False\n"


@parameterized.expand([(NeuralGPU,), (DiagonalNeuralGPU,)])
def test_a_model_takes_any_length_and_reads_every_row(kind):
    tf.random.set_seed(0)
    model = kind(13, maps=4)
    assert [model(tf.ones([2, 4, n], tf.int32)).shape for n in (3, 9)] == [(2, 3, 13), (2, 9, 13)]
    rows = np.array([[[1, 2, 3], [4, 5, 6]]])
    assert np.abs(model(rows) - model(rows[:, ::-1])).max() > 1e-3


def test_the_pretrained_model_adds_numbers_far_longer_than_it_was_trained_on():
    random = np.random.default_rng(0)
    pairs = [[int.from_bytes(random.bytes(10)) for _ in "ab"] for _ in range(5)]
    pairs.append([2**80 - 1, 1])  # The carry runs through every place.
    texts = [f"{b:080b}+{a:080b}"[::-1] for a, b in pairs]
    logits = pretrained("badd")([[list(map(alg.to_id, text))] for text in texts])
    outputs = ["".join(map(alg.to_symbol, row)).rstrip("_") for row in logits.numpy().argmax(-1)]
    assert [int(output[::-1], 2) for output in outputs] == [a + b for a, b in pairs]
    with pytest.raises(ProblemError, match=r"bmul.*known: badd"):
        pretrained("bmul")


def test_the_curriculum_rises_only_with_accuracy():
    curriculum = Curriculum(3, 5)
    for accuracy, length in ((0.5, 3), (1.0, 5)):
        for _ in range(40):
            curriculum.observe(curriculum.length, accuracy)
        assert curriculum.length == length
    assert {int(curriculum.draw([seed, 0])) for seed in range(40)} == {3, 4, 5}
