import functools
import hashlib
import sys
import types

import numpy as np
import pytest
from parameterized import parameterized

import problems
from l2l._support.fingerprints import fingerprint, version_1_fingerprint


def module_with(name, source):
    module = types.ModuleType(name)
    exec(source, vars(module))
    sys.modules[name] = module
    return module


FIRST = module_with("first_of_two", "def problem(): return 1\nclass Model: pass")
SECOND = module_with("second_of_two", "def problem(): return 2\nclass Model: pass")


def with_default(size):
    return lambda *, size=size: size


def with_closure(size):
    return lambda: size


class Slotted:
    __slots__ = ("size",)

    def __init__(self, size):
        self.size = size


def deep_within(value):
    for _ in range(6):
        value = types.SimpleNamespace(inner=value)
    return value


def test_plain_values_are_hashed_as_the_manual_says():
    expected = hashlib.sha256(b'["a", 1, 2.5, [null, true], {"unordered": ["[\\"k\\", 3]"]}]').hexdigest()
    for digest in (fingerprint, version_1_fingerprint):
        assert digest(["a", 1.0, 2.5, (None, True), {"k": np.int64(3)}]) == expected


@parameterized.expand(
    [
        (FIRST.problem, SECOND.problem),
        (FIRST.Model, SECOND.Model),
        (FIRST.Model(), SECOND.Model()),
        (with_default(1), with_default(2)),
        (with_closure(1), with_closure(2)),
        (lambda x: x + 1, lambda x: x + 2),
        (functools.partial(FIRST.problem), functools.partial(SECOND.problem)),
        (Slotted(1), Slotted(2)),
        (deep_within(1), deep_within(2)),
        (np.zeros(2, np.int32), np.zeros(2, np.float32)),
        (np.zeros((2, 3)), np.zeros((3, 2))),
        ([1, 2], [2, 1]),
        ("1", 1),
    ]
)
def test_values_that_differ(a, b):
    assert fingerprint(a) != fingerprint(b)


@parameterized.expand(
    [
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
        (with_default(1), with_default(1)),
        (FIRST.Model(), FIRST.Model()),
        (Slotted([1]), Slotted([1])),
        (np.arange(3), np.arange(3)),
    ]
)
def test_values_that_are_equal(a, b):
    assert fingerprint(a) == fingerprint(b)


POINTS = np.arange(12.0).reshape(6, 2)
VERSION_1 = {
    "problems.simple()": "23195f1bb343",
    "problems.simple_multi_optimizer(3)": "3d5864601f4e",
    "problems.quadratic(4, distribution='normal')": "5615f9f15ba7",
    "problems.quadratic": "3b7bba5748f8",
    "problems.mnist": "0c897fd59384",
    "problems.fashion_mnist": "5647cae84069",
    "problems.digits": "8628589db543",
    "problems.classification": "5d9ac2f6ac8b",
    "problems.digits(width=3)": "05ef30c6b660",
    "problems.regression((POINTS, POINTS))": "aa592fa827ab",
    "problems.ensemble(['simple', 'quadratic'])": "5e070106e7f2",
    "problems.rescaled('simple', 1, 2)": "85f9f1efc733",
    "problems.neural_gpu()": "5b4c515e374e",
}


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="these depend on Python's bytecode")
@pytest.mark.parametrize("expression", VERSION_1)
def test_problems_keep_the_fingerprints_that_version_1_gave_them(expression):
    value = eval(expression, {"problems": problems, "POINTS": POINTS})
    assert version_1_fingerprint(value)[:12] == VERSION_1[expression]
