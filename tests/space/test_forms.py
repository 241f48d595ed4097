"""The ways in which people write a space."""

import argparse
import dataclasses
import itertools

import numpy as np
import pytest
from parameterized import parameterized

from l2l import UserError
from l2l.sweep import (
    choice,
    create_resolvers_map,
    generate_trials,
    generate_variants,
    grid_search,
    inject_placeholders,
    literal,
    resolve_placeholders,
    sample_from,
    uniform,
)


def values_of(value, **spec):
    return [trial.config["v"] for trial in generate_trials({"run": "a", "config": {"a": 3, "v": value}, **spec})]


@parameterized.expand(
    [
        ({"x": 1, "y": 2}.keys(), ["x", "y"]),
        (itertools.product("ab", [1]), [("a", 1), ("b", 1)]),
        ((n * n for n in range(3)), [0, 1, 4]),
        (map(str, [1, 2]), ["1", "2"]),
        ({2, 1}, [1, 2]),
    ]
)
def test_a_grid_takes_any_finite_iterable(values, expected):
    assert values_of(grid_search(values), repeat=2) == expected * 2


@parameterized.expand([(grid_search,), (choice,)])
def test_an_endless_one_is_refused(make):
    with pytest.raises(UserError, match="limit of 100,000"):
        make(itertools.count())


FUNCTIONS = [(lambda config: config["a"],), (lambda config: config.a,), (lambda spec: spec.config.a,)]


@parameterized.expand(FUNCTIONS)
def test_a_function_reads_the_spec_or_the_config(function):
    assert values_of(sample_from(function)) == [3]
    resolvers = create_resolvers_map()
    config = inject_placeholders({"a": 3, "v": sample_from(function)}, resolvers)
    resolve_placeholders(config, resolvers)
    assert config == {"a": 3, "v": 3}


@parameterized.expand(
    [
        ("10 ** np.linspace(-3, -1, 3)", [0.001, 0.01, 0.1]),
        ("np.arange(3) ** 2", [0, 1, 4]),
        ("1e7 ** -0.5", 10**-3.5),
        ("2 ** 100 / 2 ** 99", 2),
        ("1e6 * np.ones(2)", [1e6, 1e6]),
    ]
)
def test_powers_and_arrays(expression, expected):
    np.testing.assert_allclose(values_of({"eval": expression}), [expected], rtol=1e-12)


def test_a_distribution_that_is_listed_twice_draws_twice():
    (alone,) = values_of(grid_search([uniform(0, 1)]))
    first, second = values_of(grid_search([uniform(0, 1), uniform(0, 1)]))
    assert first == alone != second


def test_draws_are_those_of_version_1():
    spec = {"run": "a", "repeat": 2, "config": {"g": grid_search([1, abs]), "v": {"randint": [0, 1000]}}}
    assert [trial.config["v"] for trial in generate_trials(spec)] == [412, 671, 714, 506]


@dataclasses.dataclass
class Settings:
    rate: object


@parameterized.expand(
    [
        (Settings(grid_search([1, 2])),),
        (argparse.Namespace(rate=uniform(0, 1)),),
        ([Settings({"inner": Settings(choice([1, 2]))})],),
        (grid_search([Settings(uniform(0, 1))]),),
    ]
)
def test_a_space_inside_an_object_is_refused(value):
    with pytest.raises(UserError, match=r"^config\.v.* give its fields as a dict"):
        values_of(value)
    assert len(values_of(literal(value))) == 1


def test_a_grid_of_plain_lambdas_names_the_fix():
    with pytest.raises(UserError, match=r"literal\(\.\.\.\)"):
        list(generate_variants({"activation": grid_search([lambda x: x, lambda x: x * 2])}))
