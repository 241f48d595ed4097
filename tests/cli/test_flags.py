"""A flag or a file of the user's is used, or there is a word about it."""

import json
import shlex
import sys
import warnings
from pathlib import Path

import pytest
from parameterized import parameterized

from tests.helpers import python, run_l2l

QUICK = ["--num_epochs=1", "--num_steps=2"]
MODULES = {
    "one": "def problem():\n    return 1 + 0 * tf.Variable(1.0)",
    "two": "def problem():\n    return 2 + 0 * tf.Variable(1.0)",
    "mine": """
BATCHES = iter(tf.data.Dataset.range(1, 10**6, output_type=tf.float32))
def iterating():
    return tf.square(tf.Variable(1.0)) * next(BATCHES)
def negative():
    return tf.square(tf.Variable(1.0)) - 5
def large():
    return tf.reduce_sum(tf.Variable(1.0) * tf.random.normal([10**7, 10**7]))
def large_in_numpy():
    import numpy as np
    return np.ones((10**7, 10**7))
""",
}


@pytest.fixture(autouse=True)
def modules(own_folder):
    for name, source in MODULES.items():
        Path(f"{name}.py").write_text(f"import tensorflow as tf\n{source}\n")
    with warnings.catch_warnings():
        warnings.simplefilter("default", UserWarning)
        yield
    for name in MODULES:
        sys.modules.pop(name, None)


def entries(*flags):
    done = run_l2l("evaluate", *flags, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["optimizers"]


def test_a_family_of_two_functions_of_one_name():
    found = entries(
        '--problem={family: ["one:problem", "two:problem"]}', "--num_epochs=2", "--optimizer=L2L", "--net=Sgd"
    )
    assert found["L2L"]["final_loss"] == 1.5


def test_a_net_without_a_path_is_evaluated():
    found = entries("--net=Sgd", "--net_options={learning_rate: 0.25}", "--learning_rate=0.1", *QUICK)
    assert found["L2L"]["curve"] == [1, 0.25]


@parameterized.expand(
    [
        (["--optimizer=SGD", "--problem=simple", "--path=mnist", "--learning_rate=0.1"], "no use of --path"),
        (["--optimizer=L2L", "--problem=simple", "--path=mnist", "--learning_rate=0.1"], "no use of --learning_rate"),
        (["--optimizer=SGD", "--learning_rate=0.1", "--mode=test"], "`mode` has no effect"),
    ]
)
def test_flags_that_get_a_warning(flags, message):
    done = run_l2l("evaluate", *flags, *QUICK)
    assert (done.returncode, message in done.stderr) == (0, True)


def test_dashed_keys_reach_the_suggested_command():
    config = {"num-steps": 3, "num-epochs": 1, "evaluation-epochs": 1}
    Path("spec.json").write_text(json.dumps({"run": "train", "config": config}))
    (command,) = [line for line in run_l2l("sweep", "spec.json").stdout.splitlines() if "l2l evaluate" in line]
    assert len(entries(*shlex.split(command)[2:], "--optimizer=L2L", "--num_epochs=1")["L2L"]["curve"]) == 3


@parameterized.expand([(2**32,), (2**70,)])
def test_a_large_seed(seed):
    assert run_l2l("train", *QUICK, "--problem=quadratic", "--evaluation_epochs=1", f"--seed={seed}").returncode == 0
    assert entries(*QUICK, "--problem=quadratic", "--optimizer=L2L", f"--seed={seed}")["general-3"]["diverged"] == 0


def test_the_original_s_problems_file_in_the_working_folder():
    Path("problems.py").write_text("def quadratic():\n    raise NotImplementedError\n")
    for done in (
        run_l2l("train", "--problem=problems:quadratic", *QUICK),
        python("-m", "l2l", "train", "--problem=problems:quadratic", *QUICK),
    ):
        assert (done.returncode, "problems.py is hidden" in done.stderr, "rename yours" in done.stderr) == (
            2,
            True,
            True,
        )

    Path("script.py").write_text("import l2l\nl2l.sweep.run({'run': 'train'})")
    assert 'problems.py hides the package "problems"' in python("script.py").stderr


def test_a_negative_loss_is_named_at_once_and_the_advice_works():
    flags = ["train", "--problem=mine:negative", "--recipe=recommended", "--save_path=nets", *QUICK]
    done = run_l2l(*flags)
    assert (done.returncode, 'use "sum"' in done.stderr, "diverged" in done.stderr) == (2, True, False)
    assert run_l2l(*flags, "--objective=sum").returncode == 0


def test_a_comparison_refuses_batches_that_cannot_be_repeated():
    done = run_l2l("evaluate", "--problem=mine:iterating", "--optimizer=SGD,Adam", *QUICK)
    assert (done.returncode, "need the same batches" in done.stderr) == (2, True)


@parameterized.expand(["large", "large_in_numpy"])
def test_running_out_of_memory_says_what_to_lower(name):
    done = run_l2l("train", f"--problem=mine:{name}", *QUICK)
    assert (done.returncode, done.stderr.count("\n"), "not enough memory; lower" in done.stderr) == (2, 1, True)
