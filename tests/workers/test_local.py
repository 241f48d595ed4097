"""Workers keep to themselves and to their GPUs, and end with their driver."""

import json
import os
import signal
import sys
import time
from pathlib import Path

import psutil
import pytest
from parameterized import parameterized

from l2l import UserError, sweep
from tests.helpers import python, start_l2l, wait_until
from tests.sweep.test_survival import is_gone
from tests.sweep.trainables import steps


def forking(config):
    child = os.fork()
    if child == 0:
        if config["child"] == "exits":
            sys.exit(3)
        if config["child"] == "raises":
            raise RuntimeError("in the child")
        return {"n": -1}
    return {"n": config["n"], "status": os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])}


@parameterized.expand([("returns", 0), ("exits", 3), ("raises", 1)])
def test_only_the_worker_answers(child, status):
    Path("script.py").write_text(
        "from l2l import sweep\nfrom tests.workers.test_local import forking\n"
        f"config = {{'child': {child!r}, 'n': sweep.grid_search(range(3))}}\n"
        "results = sweep.run({'run': forking, 'config': config})\n"
        "print([(result.config['n'], result.result['n'], result.result['status']) for result in results])"
    )
    assert python("script.py").stdout == f"{[(n, n, status) for n in range(3)]}\n"


def holding_gpus(config):
    started = time.monotonic()
    time.sleep(0.3)
    variables = {name: os.environ.get(name) for name in ("CUDA_VISIBLE_DEVICES", "TF_FORCE_GPU_ALLOW_GROWTH")}
    return variables | {"started": started, "ended": time.monotonic()}


@pytest.mark.parametrize(("amounts", "workers"), [([0], 1), ([1], 3), ([0.5], 3), ([2], 2), ([0, 1, 2, 0.5], 3)])
def test_gpus_are_hidden_reserved_and_shared(monkeypatch, amounts, workers):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,7")
    variants = [{"config": {"gpu": amount}, "trial_resources": {"gpu": amount}} for amount in amounts]
    spec = {
        "run": holding_gpus,
        "repeat": 4 // len(amounts),
        "config": sweep.grid_search([variant["config"] for variant in variants]),
        "trial_resources": {"gpu": {"eval": "spec.config.gpu"}},
    }
    rows = [result.config | result.result for result in sweep.run(spec, workers=workers)]
    for row in rows:
        gpus = list(filter(None, row["CUDA_VISIBLE_DEVICES"].split(",")))
        assert (len(gpus), row["TF_FORCE_GPU_ALLOW_GROWTH"]) == ({0: 0, 0.5: 1, 1: 1, 2: 2}[row["gpu"]], "true")
        at_once = [other for other in rows if other["started"] <= row["started"] < other["ended"]]
        for gpu in gpus:
            assert gpu in "47"
            assert sum(min(1, other["gpu"]) for other in at_once if gpu in other["CUDA_VISIBLE_DEVICES"]) <= 1


@parameterized.expand([(signal.SIGKILL,), (signal.SIGHUP,)])
def test_a_worker_that_holds_the_gil_ends_with_its_driver(number):
    Path("spec.json").write_text(json.dumps({"run": "tests.sweep.trainables:holding_the_gil"}))
    driver = start_l2l("sweep", "spec.json")
    worker = psutil.Process(int(wait_until(steps)[0][-1]))
    try:
        os.kill(driver.pid, number)
        wait_until(lambda: is_gone(worker), 10)
    finally:
        if not is_gone(worker):
            worker.kill()
        driver.kill()  # Under nohup it lives on, and starts another worker.
        driver.communicate()


@parameterized.expand([("driver", 0), ("driver", 0.05), ("worker", 0), ("worker", 0.05)])
def test_ctrl_c_during_start_up_is_quiet(whose, delay):
    Path("spec.json").write_text(json.dumps({"run": "tests.sweep.trainables:count", "config": {"x": 0, "pause": 9}}))
    driver = start_l2l("sweep", "spec.json")
    process = psutil.Process(driver.pid)
    if whose == "driver":
        wait_until(lambda: any("numpy" in region.path or "pydantic" in region.path for region in process.memory_maps()))
    else:
        wait_until(lambda: any("popen_loky" in " ".join(child.cmdline()) for child in process.children()))
    time.sleep(delay)
    os.killpg(driver.pid, signal.SIGINT)  # as a terminal sends it
    output = driver.communicate()[0]
    assert (driver.returncode, "Traceback" in output) == (130, False), output


def test_windows_gets_a_message(monkeypatch):
    monkeypatch.delattr(os, "setsid")
    with pytest.raises(UserError, match="Linux and macOS"):
        sweep.run({"run": "builtins:dict"})
