"""Which trials a sweep takes for the same."""

import shutil
import sys
import warnings
from pathlib import Path

import pytest
from parameterized import parameterized

from l2l import sweep
from tests.helpers import ROOT, contents
from tests.sweep import trainables
from tests.sweep.trainables import steps


@pytest.fixture(autouse=True)
def two_modules(own_folder, monkeypatch):
    for name, number in (("one", 1), ("two", 2)):
        Path(f"{name}.py").write_text(f"def number(config=None):\n    return {{'n': {number}}}\n")
    monkeypatch.syspath_prepend(Path.cwd())
    yield
    sys.modules.pop("one", None)
    sys.modules.pop("two", None)


def with_keyword(n):
    def run(config, *, n=n):
        return {"n": n}

    return run


SPECS = {
    "as the run": lambda n: {"run": __import__(["one", "two"][n - 1]).number},
    "in the config": lambda n: {"run": lambda c: c["f"](), "config": {"f": __import__(["one", "two"][n - 1]).number}},
    "keyword of the run": lambda n: {"run": with_keyword(n)},
    "keyword in the config": lambda n: {"run": lambda c: c["f"](None), "config": {"f": with_keyword(n)}},
}


@parameterized.expand(list(SPECS))
def test_functions_of_one_name_are_different_trials(kind):
    assert [sweep.run({"name": SPECS[kind](n)})[0].result["n"] for n in (1, 2, 1)] == [1, 2, 1]
    assert len(list(Path("runs/name").glob("*/"))) == 2


def test_version_1_folders_with_functions_still_find_their_trials():
    shutil.copytree(ROOT / "tests/reference/version-1/functions", "runs/functions")
    rows = contents("runs", "result.json")
    config = {"x": sweep.grid_search([1, 2]), "function": trainables.note}
    spec = {"run": trainables.count, "metric": "loss", "config": config}
    with pytest.warns(UserWarning, match="2 trials .* bare names"):
        assert [result.score for result in sweep.run({"functions": spec})] == [1 + 1 / 3, 2 + 1 / 3]
    assert (steps(), contents("runs", "result.json")) == ([], rows)

    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        results = sweep.run({"functions": spec | {"repeat": 2}})
    assert (len(steps()), len({result.group for result in results})) == (2 * 3, 2)


def test_a_grid_over_env_shows_what_varies():
    spec = {"run": "builtins:dict", "env": sweep.grid_search(["Pong", "Go"])}
    assert sorted(result.tag for result in sweep.run(spec)) == ["0_env=Pong", "1_env=Go"]
    assert [trial.experiment_tag for trial in sweep.generate_trials(spec)] == ["0", "1"]


@parameterized.expand(["problem", "evaluation_problem"])
def test_a_family_in_a_list_reaches_its_trial_whole(key):
    family = ["simple", {"name": "quadratic", "options": {"num_dims": {"randint": [2, 9]}}}]
    (trial,) = sweep.generate_trials({"run": "train", "config": {key: family}})
    assert trial.config[key] == family
    trials = sweep.generate_trials({"run": "train", "config": {key: sweep.grid_search(["simple", family])}})
    assert [trial.config[key] for trial in trials] == ["simple", family]
