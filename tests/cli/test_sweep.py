import json
import os
import pty
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from parameterized import parameterized
from ruamel.yaml import YAML

from l2l.checkpoint import state
from l2l.sweep.experiments import load
from tests.helpers import ROOT, contents, environment, run_l2l, start_l2l, wait_until

SPEC = """
grid:
  run: train
  stop: {epoch: 60}
  config:
    problem: {family: {name: quadratic, options: {batch_size: 2, num_dims: {grid_search: [2, 3]}}}}
    second_derivatives: false
    net_options: {layers: [3], scale: {grid_search: [0.1, 1e30]}}
    num_steps: 6
    unroll_length: {eval: "spec.config.num_steps // 2"}
    evaluation_period: 5
    evaluation_epochs: 2
"""


def test_a_training_sweep_is_killed_resumed_ranked_and_evaluated():
    Path("grid.yaml").write_text(SPEC)
    assert "1_scale=1e+30,unroll_length=3" in run_l2l("sweep", "grid.yaml", "--dry-run").stdout
    assert not Path("runs").exists()

    driver = start_l2l("sweep", "grid.yaml", "--workers=2", "--local-dir=cut")
    (checkpoint,) = wait_until(lambda: list(Path("cut/grid").glob(f"scale=0.1*/{state.FILE}")))
    driver.kill()
    driver.communicate()
    assert state.read(checkpoint)["rows"] < 12
    done, _ = (run_l2l("sweep", "grid.yaml", f"--local_dir={folder}") for folder in ("cut", "whole"))
    for name in ("*.l2l", "result.json", "progress.csv", "*.safetensors"):
        assert contents("cut", name) == contents("whole", name) != {}
    assert "Training from epoch 0" not in (checkpoint.parent / "trial.log").read_text().splitlines()[-1]

    assert done.returncode == 1
    assert [line.split()[-1] for line in done.stdout.splitlines() if line[:2] in ("1 ", "2 ")] == [
        "stopped",
        "diverged",
    ]
    (command,) = [shlex.split(line)[1:] for line in done.stdout.splitlines() if line.startswith("  l2l evaluate")]
    options = ["--optimizer=L2L", "--num_epochs=2", "--json"]
    by_trial, by_sweep = (run_l2l(*command, *options, *more).stdout for more in ([], ["--path=cut/grid"]))
    assert json.loads(by_trial)["optimizers"]["L2L"]["diverged"] == 0
    assert by_trial == by_sweep


def test_a_bad_variant_is_found_before_any_trial_starts():
    Path("grid.yaml").write_text(SPEC.replace("1e30", "large"))
    done = run_l2l("sweep", "grid.yaml")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "grid.config.nets.cw.net_options.scale: " in done.stderr
    assert not Path("runs").exists()


def test_a_terminal_gets_a_live_table():
    config = {"x": {"grid_search": [1, 2]}, "pause": 0.2}
    Path("spec.json").write_text(
        json.dumps({"run": "tests.sweep.trainables:count", "metric": "loss", "config": config})
    )
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [sys.executable, "-m", "l2l", "sweep", "spec.json"], stdout=theirs, env=environment(TERM="xterm")
    )
    os.close(theirs)
    screen = b""
    with suppress(OSError):
        while more := os.read(ours, 4096):
            screen += more
    assert process.wait() == 0
    assert b"1 of 2 trials have ended" in screen
    assert b"running" in screen


ROUNDS = {*ROOT.glob("experiments/pretrained/general-?.yaml")}  # They are no sweeps.


def test_the_rounds_of_general_2_are_valid():
    from l2l.specs.problem_specs import factories_of
    from l2l.specs.settings import train_settings

    spec = YAML(typ="safe").load(ROOT / "experiments/pretrained/general-2.yaml")
    for own in spec["rounds"]:
        (member,) = factories_of(train_settings(spec["every_round"] | own).problem, None)
        assert len(member.function(**member.options)) == member.options["count"]


@parameterized.expand([(str(path),) for path in sorted({*ROOT.glob("experiments/**/*.yaml")} - ROUNDS)])
def test_the_shipped_specs_are_valid(path):
    from l2l.training.trial import train

    for experiment in load(path):
        for trial in experiment.trials():
            train.check_config(trial.config, None, thorough=False)
