"""A damaged file of a finished trial is mended from its record, or named. Nothing is deleted."""

import json
import os
import warnings
from pathlib import Path

import pytest
from parameterized import parameterized

from l2l import sweep
from tests.helpers import contents, run_l2l
from tests.sweep.trainables import steps

SPEC = {"run": "tests.sweep.trainables:count", "metric": "loss", "config": {"x": 0, "steps": 4}}


def finished(**more):
    (result,) = sweep.run({"name": SPEC | more})
    return result.folder


def cut(path, share):
    os.truncate(path, int(share * path.stat().st_size))


def report():
    with warnings.catch_warnings():
        warnings.simplefilter("default")
        done = run_l2l("report", "runs", "--json=-")
    return done.stdout and json.loads(done.stdout)["experiments"]["name"]["variants"], done.stderr


@parameterized.expand([(0.95, False), (0.4, True), (0, True)])
def test_the_report_keeps_the_score(share, is_named):
    cut(finished() / "result.json", share)
    variants, errors = report()
    assert variants[0]["mean"] == 1 / 4
    assert ("result.json is damaged" in errors) == is_named


@parameterized.expand(["params.json", "checkpoint.safetensors", "trial.json", "../experiment.json"])
def test_the_report_names_other_files(name):
    path = (finished() / name).resolve()
    cut(path, 0.5)
    assert f"{path.name} is" in report()[1]


@parameterized.expand(["params.json", "progress.csv", "trial.json", "../experiment.json"])
@pytest.mark.filterwarnings("ignore:.*is damaged")
def test_a_rerun_mends_them_and_takes_no_step(name):
    folder = finished()
    before = contents("runs", "*.[jc]s*")
    cut(folder / name, 0.5)
    finished()
    assert (contents("runs", "*.[jc]s*"), len(steps())) == (before, 4)


def test_a_damaged_checkpoint_is_set_aside():
    checkpoint = finished(stop={"training_iteration": 2}) / "checkpoint.safetensors"
    cut(checkpoint, 0.5)
    damaged = checkpoint.read_bytes()
    with pytest.warns(UserWarning, match="can't go on from it"):
        finished(stop={"training_iteration": 2})
    with pytest.warns(UserWarning, match="starts again"):
        finished()
    assert Path(f"{checkpoint}.unused").read_bytes() == damaged
