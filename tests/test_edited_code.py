"""Results from before an edit are never passed off as the new code's."""

import importlib
import sys
import warnings
from pathlib import Path

import pytest
from parameterized import parameterized

import l2l
from l2l import sweep
from l2l._support.user_code import code_digests, edited
from l2l.results.reading import read_results

QUICK = {"num_steps": 4, "num_epochs": 1, "evaluation_epochs": 1}
SOURCE = """
import l2l

SIGN = -1

def helper():
    return 0.25

class Descent(l2l.nets.Rule):
    def initial_weights(self):
        return {"rate": helper()}

    def step(self, xp, weights, gradient, state, context):
        return SIGN * weights["rate"] * gradient, state

def problem():
    import tensorflow as tf
    return tf.square(tf.Variable(4 * helper()))

def score(config):
    return {"loss": SIGN * helper() * config["x"]}
"""


@pytest.fixture(autouse=True)
def importable(own_folder, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # Python misses an edit within the same second.
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    yield
    sys.modules.pop("mine", None)


def mine(old="", new=""):
    Path("mine.py").write_text(SOURCE.replace(old, new))
    sys.modules.pop("mine", None)
    importlib.invalidate_caches()
    return importlib.import_module("mine")


@parameterized.expand(
    [
        ("SIGN = -1", "SIGN = 1", ["mine:SIGN"]),
        ("0.25", "0.5", ["mine:helper"]),
        ("* gradient", "/ gradient", ["mine:Descent.step"]),
        ("def helper():", '# A comment.\n\ndef helper():\n    """A docstring."""', []),
        ('config["x"]', 'config["y"]', []),
    ]
)
def test_what_counts_as_an_edit_of_a_class(old, new, expected):
    assert edited(code_digests(mine().Descent), code_digests(mine(old, new).Descent)) == expected


@parameterized.expand(["object", "name"])
def test_a_net_that_is_turned_to_climb_the_loss_is_trained_anew(given):
    def final_loss(module):
        net = module.Descent if given == "object" else "mine:Descent"
        return l2l.train("simple", net=net, **QUICK).history[0]["evaluation_loss"]

    assert final_loss(mine()) < 1
    with pytest.warns(UserWarning, match="starts anew"):
        assert final_loss(mine("SIGN = -1", "SIGN = 1")) > 1
    assert len(list(Path("runs").glob("*/superseded-1/cw.l2l"))) == 1


def test_a_named_folder_is_refused_until_a_fresh_run_is_asked_for():
    mine()
    first = l2l.train("mine:problem", save_path="run", **QUICK)
    mine("0.25", "0.5")
    with pytest.raises(l2l.UserError, match=r"change to mine:helper.*--fresh"):
        l2l.train("mine:problem", save_path="run", **QUICK)
    second = l2l.train("mine:problem", save_path="run", fresh=True, **QUICK)
    assert second.history[0]["evaluation_loss"] > 3 * first.history[0]["evaluation_loss"]
    assert Path("run/superseded-1/checkpoint.safetensors").exists()


@parameterized.expand([(l2l.MetaOptimizer.load,), (l2l.optax_optimizer,)])
def test_weights_that_are_loaded_into_an_edited_class_say_so(load):
    l2l.MetaOptimizer(net={"net": mine().Descent}).save("nets")
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        load("nets")
    module = mine("* gradient", "/ gradient")
    with pytest.warns(UserWarning, match="edited.*Descent.step"):
        load("nets")
    assert module


RUNS = {
    "function": lambda module: module.score,
    "lambda": lambda module: eval("lambda config: score(config)", vars(module)),
    "name": lambda module: "mine:score",
}


@parameterized.expand(list(RUNS))
def test_a_sweep_runs_its_edited_function_again(kind):
    def scores(module, values):
        spec = {"run": RUNS[kind](module), "metric": "loss", "config": {"x": sweep.grid_search(values)}}
        return [trial.score for trial in sweep.run({"grid": spec})]

    assert scores(mine(), [1, 2]) == [-0.5, -0.25]
    with pytest.warns(UserWarning, match="2 trials are from before a change to mine:SIGN"):
        assert scores(mine("SIGN = -1", "SIGN = 1"), [1]) == [0.25]
    assert [trial.score for trial in read_results(Path("runs/grid"))] == [0.25]
    assert len(list(Path("runs/grid").glob("superseded-1/*/result.json"))) == 2


def test_a_command_s_script_counts_too():
    for number in (1, 2):
        Path("script.py").write_text(f"from l2l.sweep import HyperConfig\nHyperConfig().report(n={number})")
        with warnings.catch_warnings(action="ignore"):
            assert sweep.run({"run": [sys.executable, "script.py"]})[0].result["n"] == number


def test_fresh_runs_a_finished_sweep_again():
    spec = {"run": lambda config: {"files": len(list(Path("runs").rglob("result.json")))}}
    assert [sweep.run(spec, fresh=fresh)[0].result["files"] for fresh in (False, False, True)] == [1, 1, 2]


def test_data_that_a_module_draws_follows_the_seed_and_an_edit_to_it_counts():
    source = (
        "import tensorflow as tf\nGOAL = tf.random.normal([]) + {}\nproblem = lambda: (tf.Variable(0.0) - GOAL) ** 2"
    )
    for epochs in (1, 2):
        sys.modules.pop("mine", None)
        Path("mine.py").write_text(source.format(0))
        assert len(l2l.train("mine:problem", save_path="run", **QUICK | {"num_epochs": epochs}).history) == 1 + epochs
    sys.modules.pop("mine")
    Path("mine.py").write_text(source.format(1))
    with pytest.raises(l2l.UserError, match="change to mine:GOAL"):
        l2l.train("mine:problem", save_path="run", **QUICK)
