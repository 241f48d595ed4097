import copy
import itertools
import json
import math
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from parameterized import parameterized

from l2l import UserError
from l2l.sweep import (
    RecursiveDependencyError,
    choice,
    generate_trials,
    generate_variants,
    grid_search,
    literal,
    loguniform,
    randint,
    sample_from,
)
from tests.helpers import ROOT, python

REFERENCE = json.loads((ROOT / "tests/reference/variants.json").read_text())


def variants(spec, seed=None):
    return [variant for _, variant in generate_variants(spec, seed)]


def tags(spec):
    return [tag for tag, _ in generate_variants(spec)]


@parameterized.expand([(case["name"], case) for case in REFERENCE])
def test_rays_results(_, case):
    assert [list(pair) for pair in generate_variants(case["spec"])] == case["variants"]


SPECS = st.recursive(
    st.integers(0, 9),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.lists(inner, max_size=2).map(tuple)
        | st.dictionaries(st.sampled_from("abc"), inner)
        | st.lists(inner, min_size=1, max_size=3).map(grid_search)
    ),
    max_leaves=12,
)


def every(spec):
    if isinstance(spec, dict):
        if "grid_search" in spec:
            return [variant for value in spec["grid_search"] for variant in every(value)]
        return [dict(zip(spec, values, strict=True)) for values in every(list(spec.values()))]
    return [spec] if isinstance(spec, int) else [type(spec)(values) for values in itertools.product(*map(every, spec))]


def containers(value):
    if isinstance(value, int):
        return []
    inner = [own for child in (value.values() if isinstance(value, dict) else value) for own in containers(child)]
    return inner if isinstance(value, tuple) else [id(value), *inner]


@given(st.dictionaries(st.sampled_from("xyz"), SPECS, min_size=1))
def test_any_nest_of_grids(spec):
    before, found = copy.deepcopy(spec), variants(spec)
    assert sorted(map(repr, found)) == sorted(map(repr, every(spec)))
    assert spec == before
    assert len(set(ids := containers([spec, found]))) == len(ids)


@given(st.permutations(range(8)), st.integers(0, 99))
def test_dependencies_in_any_order_are_each_evaluated_once(order, seed):
    calls = []

    def after(name):
        return lambda spec: calls.append(name) or spec[name] + 1

    spec = {f"v{order[0]}": randint(0, 1000)} | {f"v{b}": after(f"v{a}") for a, b in itertools.pairwise(order)}
    (variant,) = variants(spec, seed)
    assert np.diff([variant[f"v{index}"] for index in order]).tolist() == [1] * 7
    assert len(calls) == 7


@given(st.integers(0, 99))
def test_a_seed_fixes_draws_and_a_wider_grid_keeps_them(seed):
    random = {
        "a": {"loguniform": [1e-4, 0.1]},
        "b": {"eval": "np.random.rand() + random.random()"},
        "c": choice(["xy"]),
    }
    narrow, wide = (variants(random | {"n": grid_search(values)}, seed) for values in ([1, 2], [0, 2, 1]))
    assert narrow == wide[:0:-1]
    assert len({variant["b"] for variant in wide + variants(random, seed + 1)}) == 4
    assert all(1e-4 <= variant["a"] <= 0.1 for variant in wide)


def test_a_long_chain():
    spec = {f"v{i:04}": {"eval": f"spec.v{i + 1:04} + 1"} for i in range(1500)} | {"v1500": 0}
    assert variants(spec)[0]["v0000"] == 1500


@parameterized.expand(
    [
        ({"a": {"eval": "spec.b * 2"}, "b": sample_from(lambda _: grid_search([1, 2]))}, ["a=2,b=1", "a=4,b=2"]),
        ({"a": grid_search([1, grid_search([2, 3])])}, ["a=1", "a=2", "a=3"]),
        ({"a": {"eval": "[spec['b'] * i for i in range(3)]"}, "b": lambda spec: 2}, ["a=[0, 2, 4],b=2"]),
        ({"a": [3, {"eval": "spec.a[0] + len(spec.a)"}], "b": lambda s: s.a + [1]}, ["a_1=5,b=[3, 5, 1]"]),  # noqa: RUF005
        ({"a": {"eval": "spec.values if spec.items > 1 else 0"}, "values": 7, "items": 2}, ["a=7"]),
        ({"x": {"n": grid_search([1])}, "y": {"n": grid_search([2.0])}, "m": choice([3])}, ["m=3,x_n=1,y_n=2.0"]),
        ({"a": choice([grid_search([1, 2])])}, ["a=1", "a=2"]),
        ({"a": {"eval": "np.float32(2) ** 2 + np.arange(3).sum()"}}, ["a=7.0"]),
    ]
)
def test_tags(spec, expected):
    assert tags(spec) == expected


def test_objects_are_plain_values():
    def named(x):
        return x

    objects = [named, math.sin, dict, lambda: 0, lambda a, b: 0]
    hidden = {"f": lambda x: x, "g": grid_search([])}
    assert variants({"objects": objects, "hidden": literal(hidden)}) == [{"objects": objects, "hidden": hidden}]


def test_a_cycle_names_its_paths():
    with pytest.raises(RecursiveDependencyError, match=r"c\.a -> c\.b -> c\.a"):
        variants({"c": {"a": {"eval": "spec.c.b"}, "b": lambda spec: spec.c.a}})


@parameterized.expand(
    [
        (grid_search([]),),
        ({"grid_search": "ab"},),
        ({"uniform": [1]},),
        ({"loguniform": [0, 1]},),
        ({"randint": [2, 2]},),
        *(
            ({"eval": text},)
            for text in (
                "1 +",
                "spec.missing",
                "__import__('os')",
                "open('made', 'w')",
                "().__class__",
                "np.save('made', 1)",
                "np.ones(1).tofile('made')",
                "random._os",
                "'{0.__class__}'.format(1)",
                "9 ** 9 ** 9",
                "sum(range(10 ** 12))",
                "np.zeros((10 ** 6, 10 ** 6))",
            )
        ),
    ]
)
def test_bad_values_name_their_path(value):
    with pytest.raises(UserError, match=r"^config\.a\.0: "):
        variants({"config": {"a": [value]}})
    assert not list(Path().iterdir())


def test_a_trillion_variants_come_lazily():
    tracemalloc.start()
    first = next(generate_variants({name: grid_search(range(100)) for name in "abcdef"}))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert first[0] == "a=0,b=0,c=0,d=0,e=0,f=0"
    assert peak < 10**6


def test_trials():
    spec = {"run": "PPO", "num_samples": 2, "env": "Pong", "stop": {"n": 3}, "resources_per_trial": {"gpu": 1}}
    trials = list(generate_trials(spec | {"config": {"a": grid_search([1, 2]), "r": loguniform(1, 9)}}, "out"))
    assert [trial.experiment_tag[:5] for trial in trials] == ["0_a=1", "1_a=2", "2_a=1", "3_a=2"]
    assert len({trial.config["r"] for trial in trials}) == 4
    first = trials[0]
    assert (first.trainable_name, first.config["env"], first.local_dir, first.max_failures) == (
        "PPO",
        "Pong",
        "runs/out",
        3,
    )
    assert (first.resources.cpu, first.resources["gpu"], first.stopping_criterion) == (1, 1, {"n": 3})
    assert next(generate_trials({"run": "PPO"})).experiment_tag == "0"


@parameterized.expand(
    [
        ({}, "run: is required"),
        ({"run": "a", "repeats": 2}, 'did you mean "repeat"'),
        ({"run": "a", "repeat": 0}, "repeat: should be greater than 0"),
        ({"run": "a", "repeat": 2, "num_samples": 2}, "give one"),
        ({"run": "a", "trial_resources": {"cpus": 1}}, 'trial_resources.cpus: .*did you mean "cpu"'),
        ({"run": "a", "mode": "lowest"}, "'min' or 'max'"),
        ({"run": 3}, "run: should be"),
    ]
)
def test_bad_specs(spec, message):
    with pytest.raises(UserError, match=message):
        list(generate_trials(spec))


def test_no_tensorflow_is_loaded():
    imports = "import sys, l2l.sweep, l2l.cli.app, l2l.report.page"
    script = f"{imports}; print({{'tensorflow', 'ray', 'numba'}} & set(sys.modules))"
    assert python("-c", script).stdout == "set()\n"
