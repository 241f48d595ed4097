import csv
import json
import re
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import psutil
import pytest
from parameterized import parameterized

from l2l import UserError, sweep
from l2l.sweep import grid_search
from tests.helpers import ROOT, contents, python
from tests.sweep.trainables import steps

COUNT = {"run": "tests.sweep.trainables:count", "metric": "loss", "config": {"x": grid_search([2, 1])}}


def test_results_are_ranked_and_on_disk():
    best, other = sweep.run({"name": COUNT}, workers=2)
    assert (best.config, best.state, best.score, other.config) == ({"x": 1}, "done", 1 + 1 / 3, {"x": 2})
    assert json.loads((best.folder / "params.json").read_text()) == {"x": 1}
    assert [json.loads(line) for line in (best.folder / "result.json").read_text().splitlines()] == best.rows
    assert [row["training_iteration"] for row in csv.DictReader((best.folder / "progress.csv").open())] == [
        "1",
        "2",
        "3",
    ]
    assert "at step 2" in best.log.read_text()
    record = json.loads(Path("runs/name/experiment.json").read_text())
    assert (record["format_version"], record["spec"], record["versions"]["numpy"]) == (1, COUNT, np.__version__)
    assert not any(psutil.pid_exists(int(pid)) for *_, pid in steps())


def test_only_new_trials_run_and_one_worker_runs_them_all():
    sweep.run(COUNT)
    before = contents("runs", "x=*/*")
    assert len({pid for *_, pid in steps()}) == 1
    results = sweep.run(COUNT | {"config": {"x": grid_search([0, 1, 2])}, "repeat": 2})
    assert len(results) == 6
    assert Counter(x for x, step, _ in steps() if step == "0") == {"0": 2, "1": 2, "2": 2}
    assert before.items() <= contents("runs").items()


def test_a_raised_stop_goes_on_from_the_checkpoint():
    spec = COUNT | {"config": {"x": 0, "steps": 9}}
    for limit in (2, 2, 5):
        (result,) = sweep.run(spec | {"stop": {"training_iteration": limit}})
        assert (result.state, len(result.rows), len(steps())) == ("stopped", limit, limit)
    (restored,) = sweep.run(spec | {"restore": str(result.folder)})
    assert (len(restored.rows), len(steps())) == (4, 9)


def test_states_differ_and_only_crashes_are_retried():
    fates = ["raises", "dies", "diverges", "silent", "raises-once", "dies-once"]
    spec = {
        "run": "tests.sweep.trainables:troubled",
        "metric": "loss",
        "max_failures": 1,
        "config": {"fate": grid_search(fates)},
    }
    results = {result.config["fate"]: result for result in sweep.run(spec)}
    assert [results[fate].state for fate in fates] == ["failed", "failed", "diverged", "failed", "done", "done"]
    assert [sum(step[0] == fate for step in steps()) for fate in fates] == [2, 2, 1, 1, 2, 2]
    assert re.fullmatch(r"RuntimeError: out of cheese \(at .*trainables.py, line \d+\)", results["raises"].cause)
    assert "Traceback" in results["raises"].log.read_text()
    assert "killed by signal 9" in results["dies"].cause


def test_lambdas_and_objects_from_a_script_with_no_main_guard():
    Path("script.py").write_text(
        "import numpy as np\nfrom l2l import sweep\n"
        "class Model:\n    def __init__(self, size): self.size = size\n"
        "config = {'data': np.ones(4), 'f': sweep.literal(lambda x: -x)}\n"
        "config['model'] = sweep.grid_search([Model(2), Model(3)])\n"
        "run = lambda c: {'score': c['f'](c['model'].size * c['data'].sum())}\n"
        "results = sweep.run({'run': run, 'config': config, 'metric': 'score', 'mode': 'max'})\n"
        "print([(result.score, result.config['model'].size) for result in results])\n"
    )
    for _ in range(2):
        assert python("script.py").stdout == "[(-8.0, 2), (-12.0, 3)]\n"
    params = list(Path("runs").rglob("params.json"))
    assert [json.loads(path.read_text())["model"][0] for path in params] == ["__ref_ph"] * 2


def test_a_native_function():
    assert sweep.run({"run": dict, "config": {"x": 1}})[0].result == {"x": 1, "training_iteration": 1}


def test_commands(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    Path("my trial.py").write_text(
        "import os, sys, time\nfrom l2l.sweep import HyperConfig\nconfig = HyperConfig()\n"
        "for step in range(3): config.report(step=step, word=sys.argv[1], pid=os.getpid(), folder=config.summary_dir)\n"
        "time.sleep(config.params.sleep)\nsys.exit(config.params.status)\n"
    )
    spec = {"run": [sys.executable, "my trial.py", "$(touch made); *"], "max_failures": 0}
    done, failed = sweep.run(spec | {"config": {"sleep": 0, "status": grid_search([0, 3])}})
    assert (done.state, len(done.rows), done.result["word"], done.result["folder"]) == (
        "done",
        3,
        spec["run"][2],
        str(done.folder),
    )
    assert (failed.state, failed.cause) == ("failed", "the command exited with status 3")
    (stopped,) = sweep.run(spec | {"config": {"sleep": 999}, "stop": {"step": 1}})
    assert (stopped.state, len(stopped.rows), psutil.pid_exists(stopped.result["pid"])) == ("stopped", 2, False)


@parameterized.expand([("copies",), ("file://{here}/copies",)])
def test_uploads(target):
    sweep.run(COUNT | {"upload_dir": target.format(here=Path.cwd())})
    assert len(contents("copies", "result.json")) == 2
    assert contents("copies", "result.json") == contents("runs", "result.json")


def test_workers_share_the_cores():
    Path("script.py").write_text(
        "import os\nfrom l2l import sweep\n"
        "spec = {'run': lambda config: {'threads': os.environ['L2L_NUM_THREADS']}}\n"
        "print(*(sweep.run(spec, local_dir=str(n), workers=n)[0].result['threads'] for n in (1, 2, 4, 7)))\n"
    )
    assert python("script.py", L2L_NUM_THREADS="6").stdout == "6 3 1 1\n"


@parameterized.expand(
    [
        ({"run": "no_such_module:f"}, "run: cannot import"),
        ({"run": "PPO"}, "run: should be train"),
        ({"run": ["no-such-program"]}, "there is no program"),
        ({"run": [sys.executable], "config": {"f": print}}, "only JSON values"),
        ({"trial_resources": {"cpu": 9999}}, "asks for 9999 CPUs"),
        ({"restore": "nowhere"}, "restore: nowhere does not exist"),
        ({"config": {"x": grid_search([1, {"eval": "1 / 0"}])}}, "config.x: cannot be computed"),
    ]
)
def test_a_bad_sweep_changes_nothing(changes, message):
    with pytest.raises(UserError, match=message):
        sweep.run(COUNT | changes)
    assert not list(Path().iterdir())
