import json
import os
import re
import signal
import sys
from pathlib import Path

import pytest
from parameterized import parameterized

import l2l
from l2l.checkpoint import state
from tests.helpers import ROOT, contents, python, real_data, run_l2l, start_l2l, wait_until
from tests.meta import oracle
from tests.meta.test_reference import CASES

QUICK = ["--num_epochs=2", "--num-steps", 7, "--unroll_length", 5, "--evaluation_epochs=2"]
OWN = """
import numpy as np
import tensorflow as tf
import l2l

GOAL = (np.random.rand() + tf.random.uniform([])) / 10

def loss():
    print("tracing")
    return tf.reduce_sum(tf.square(tf.Variable(tf.random.normal([3]), name="x") - GOAL))

def factory(size=2):
    return lambda: tf.reduce_sum(tf.square(tf.Variable(tf.ones(size), name="x")))

def vector():
    return tf.Variable([1.0, 2.0]) * 2

def never_finite():
    return tf.Variable(1.0) / 0

class Gain(l2l.nets.Net):
    def __init__(self):
        super().__init__()
        self.gain = tf.Variable(0.01, name="gain")

    def __call__(self, gradient, state, context=None):
        return -self.gain * gradient, state
"""


@pytest.fixture(autouse=True)
def own_module(own_folder):
    Path("own.py").write_text(OWN)
    yield
    sys.modules.pop("own", None)


def evaluate(*arguments):
    done = run_l2l("evaluate", "--json", "--num_epochs=3", *arguments)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["optimizers"]


def test_a_users_loss_and_net_in_fresh_processes_without_noise():
    train = ["train", "--problem=own:loss", "--net=own:Gain", *QUICK]
    done = python("-m", "l2l", *train, "--save_path=new", TF_CPP_MIN_LOG_LEVEL="", AS_A_USER_HAS_IT="1")
    assert (done.returncode, done.stderr) == (0, "")
    run_l2l(*train, "--save_path=here")  # The module's data mustn't depend on whether TensorFlow was loaded before it.
    assert contents("new", "history.csv") == contents("here", "history.csv")
    command = done.stdout.splitlines()[-1].split()
    assert "--import=own" in command
    done = python("-m", *command, "--optimizer=L2L", "--json", "--num_epochs=2")
    assert 0 < json.loads(done.stdout)["optimizers"]["L2L"]["final_loss"] < 3


def test_evaluation_pairs_the_episodes_and_tunes_the_baselines():
    problem = ["--problem", "{name: quadratic, options: {batch_size: 4}}", "--num_steps=30"]
    assert "fused backend" in run_l2l("train", *QUICK, *problem, "--save_path=nets", "--second_derivatives=True").stdout
    found = evaluate(*problem, "--path=nets", "--plot=plots/curves.png")
    assert list(found) == ["L2L", "general-3", "SGD", "Nesterov", "RMSprop", "Adam", "Adam+decay", "AdamW", "Muon"]
    assert len({entry["curve"][0] for entry in found.values()}) == 1
    for entry in found.values():
        assert (len(entry["curve"]), entry["diverged"]) == (30, 0)
        assert (entry["final_loss"], entry["summed_loss"]) == pytest.approx(
            (sum(entry["curve"][-10:]) / 10, sum(entry["curve"]))
        )
    for factor in (1 / 3, 3):
        rate = found["Adam"]["learning_rate"] * factor
        assert (
            evaluate(*problem, "--optimizer=adam", "--learning_rate", rate)["Adam"]["final_loss"]
            > found["Adam"]["final_loss"]
        )
    assert Path("plots/curves.png").read_bytes().startswith(b"\x89PNG")


def test_evaluation_counts_divergence_and_shows_metrics_and_the_split():
    (entry,) = evaluate("--problem=own:factory", "--optimizer=SGD", "--learning_rate=100").values()
    assert (entry["diverged"], entry["final_loss"]) == (3, None)
    table = run_l2l(
        "evaluate", "--problem=digits", "--mode=test", "--optimizer=Adam", "--learning-rate=0.03", "--num_epochs=2"
    )
    assert all(words in table.stdout for words in ("test split", "held out loss", "accuracy", "±"))


def test_the_originals_files_are_evaluated_with_given_options():
    options = ["--path", ROOT / "tests/reference/legacy/two_layers", "--problem=quadratic", "--optimizer=L2L"]
    found = evaluate(*options, "--net_options={layers: [3, 2], scale: 0.1}", "--problem=simple", "--num_steps=3")
    expected = oracle.losses_on_a_square(CASES["two_layers"], steps=3)
    assert found["L2L"]["curve"] == pytest.approx(expected, rel=1e-5)
    assert "doesn't fit" in run_l2l("evaluate", *options).stderr


@parameterized.expand(
    [
        (["train", "--problem=mnst"], 'did you mean "mnist"'),
        (["train", "--problem=mnist"], "put mnist.npz"),
        (["train", "--problem=own:nothing"], "unknown name in own"),
        (["train", "--problem=own:vector"], "scalar"),
        (["train", "--problem={name: quadratic, options: {dims: 2}}"], 'problem.options.dims: .*"num_dims"'),
        (["train", "--problem={name: quadratic, options: {num_dims: 0}}"], "at least 1"),
        (["train", "--num_epochs=0"], "num_epochs: should be greater than 0"),
        (["train", "--unroll_length=x"], "unroll_length"),
        (["train", "--second_derivatives=maybe"], "true or false"),
        (["train", "--net=LSTM"], "unknown net"),
        (["train", "--net_options={layer: [2]}"], 'did you mean "layers"'),
        (["train", "--net_options={layers"], "net_options: line 1"),
        (["train", "--net_assignments={cw: [y]}"], 'unknown variable "y"'),
        (["train", "--recipe=best"], "unknown recipe"),
        (["train", "--save_path=own.py/nets"], "cannot use"),
        (["evaluate", "--path=nowhere"], "does not exist"),
        (["evaluate", "--path=pretrained:none"], "known: .*mnist"),
        (["evaluate", "--optimizer=Adm"], 'did you mean "Adam"'),
        (["evaluate", "--plot=curves.doc"], "cannot write a plot"),
        (["sweep", "none.yaml"], "cannot read"),
        (["report", "."], "holds no sweep"),
        (["problems", "cifr"], "did you mean"),
    ]
)
def test_a_mistake_gives_one_line_and_changes_nothing(arguments, message):
    done = run_l2l(*arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert re.search(message, done.stderr)
    assert {path.name for path in Path().iterdir()} <= {"own.py", "__pycache__"}


def test_another_runs_nets_are_never_overwritten():
    l2l.MetaOptimizer().save("saved")
    assert run_l2l("train", *QUICK, "--save_path=trained").returncode == 0
    before = contents(".", "*.l2l")
    assert "another run's nets" in run_l2l("train", *QUICK, "--save_path=saved").stderr
    assert "seed is 0 and not 1" in run_l2l("train", *QUICK, "--save_path=trained", "--seed=1").stderr
    assert run_l2l("train", *QUICK, "--save_path=trained").returncode == 0
    assert contents(".", "*.l2l") == before


def test_a_run_that_keeps_diverging_stops_with_advice():
    done = run_l2l("train", "--problem=own:never_finite", "--save_path=nets", "--evaluation_epochs=1")
    assert (done.returncode, "diverged in 20 episodes" in done.stderr, "Try" in done.stderr) == (1, True, True)
    assert l2l.MetaOptimizer.load("nets").nets


def test_an_interrupted_run_resumes_exactly():
    """test_workers.py has a run that is killed."""
    flags = [
        "train",
        "--problem=own:loss",
        "--num_epochs=150",
        "--num_steps=9",
        "--unroll_length=4",
        "--schedule=cosine",
    ]
    flags += ["--evaluation_period=7", "--evaluation_epochs=1"]
    process, checkpoint = start_l2l(*flags, "--save_path=cut"), Path("cut", state.FILE)
    wait_until(lambda: checkpoint.exists() and state.read(checkpoint)["state"]["best"])
    os.kill(process.pid, signal.SIGINT)
    assert "Traceback" not in process.communicate()[0]
    assert process.returncode == 130
    assert l2l.MetaOptimizer.load("cut").nets
    assert state.read(checkpoint)["state"]["epoch"] < 150
    assert "Resuming from epoch" in run_l2l(*flags, "--save_path=cut").stdout
    run_l2l(*flags, "--save_path=whole")
    assert contents("cut") == contents("whole")


def test_problems_are_listed_without_their_data():
    listed = run_l2l("problems").stdout
    assert all(
        words in listed for words in ("cifar-kernel", "conv_net_2d/conv_2d_0/w", "15,680", "num_dims=10", "regression")
    )
    assert "[5]" in run_l2l("problems", "{name: 'own:factory', options: {size: 5}}").stdout


def test_pretrained_nets_beat_tuned_adam_on_mnist():
    names = ["mnist", "mnist-2", "mnist-lstm", "mnist-lstm-averaging"]
    paths = [f"--path={name}=pretrained:{name}" for name in names]
    data = ["--problem=mnist", "--data-dir", real_data("mnist"), "--num_epochs=4", "--target=training"]
    found = evaluate(*data, *paths, "--baselines=Adam", "--tuning_epochs=2")
    adam = found["Adam"]
    for learned in (found[name] for name in names):
        assert learned["metrics"]["held_out_loss"] < adam["metrics"]["held_out_loss"]
        assert learned["final_loss"] < adam["final_loss"]


def test_an_lstm_trained_on_one_layer_beats_tuned_adam_on_two():
    problem = ["--problem={name: mnist, options: {layers: [20, 20]}}", "--data-dir", real_data("mnist")]
    episodes = ["--num_epochs=10", "--tuning_epochs=3"]
    found = evaluate(*problem, *episodes, "--path=pretrained:mnist-lstm-2", "--optimizer=L2L,Adam", "--target=training")
    assert found["L2L"]["final_loss"] < found["Adam"]["final_loss"]


def test_pretrained_on_quadratics():
    problem = "--problem={name: quadratic, options: {distribution: normal}}"
    found = evaluate(problem, "--path=pretrained:quadratic", "--optimizer=L2L,Adam")
    assert found["L2L"]["final_loss"] < 0.5 * found["Adam"]["final_loss"]
