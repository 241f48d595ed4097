"""On real Ray clusters that stay on the loopback address."""

import json
import os
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import psutil

from l2l import sweep
from l2l.workers.cluster import private_environment
from tests.helpers import contents, start_l2l, wait_until
from tests.sweep.test_survival import SPEC, is_gone, records, unbroken
from tests.sweep.trainables import steps


@contextmanager
def two_nodes():
    with private_environment() as variables, mock.patch.dict(os.environ, variables):
        from ray.cluster_utils import Cluster

        cluster, options = Cluster(), {"num_cpus": 1, "object_store_memory": 10**8, "node_ip_address": "127.0.0.1"}
        try:
            cluster.add_node(include_dashboard=False, **options)
            yield cluster, cluster.add_node(**options)
        finally:
            cluster.shutdown()


def test_a_node_is_removed_in_the_middle_of_a_sweep():
    unbroken()
    Path("spec.json").write_text(json.dumps(SPEC))
    Path("big.json").write_text(json.dumps(SPEC | {"trial_resources": {"cpu": 1, "extra_cpu": 1}}))
    Path("wait").touch()
    with two_nodes() as (cluster, node):
        refused = start_l2l("sweep", "big.json", "--executor", "ray", "--address", cluster.address)
        assert "asks for 2 CPUs and 0 GPUs, which no node has" in refused.communicate()[0]
        assert refused.returncode == 2

        driver = start_l2l("sweep", "spec.json", "--executor", "ray", "--address", cluster.address)
        wait_until(lambda: len(steps()) == 14)  # A trial waits on each node.
        cluster.remove_node(node, allow_graceful=False)
        workers = [psutil.Process(pid) for pid in {int(step[-1]) for step in steps()} if psutil.pid_exists(pid)]
        wait_until(lambda: sum(not is_gone(worker) for worker in workers) == 1)
        Path("wait").unlink()
        output = driver.communicate()[0]
        assert driver.returncode == 0, output
        wait_until(lambda: all(map(is_gone, workers)))
    assert len(steps()) == 24 + 1
    assert records("runs") == unbroken()
    assert all(log.count(b"at step") == 8 for log in contents("runs", "trial.log").values())


def test_training_on_a_cluster_of_its_own_gives_the_local_results():
    config = {"problem": "digits", "num_epochs": 2, "num_steps": 6, "evaluation_epochs": 1}
    Path("spec.json").write_text(json.dumps({"run": "train", "config": config}))
    driver = start_l2l("sweep", "spec.json", "--executor", "ray", "--local-dir", "ray")
    sweep.run("spec.json", local_dir="local")
    output = driver.communicate()[0]
    assert driver.returncode == 0, output
    for name in ("*.l2l", "result.json", "*.safetensors"):
        assert contents("ray", name) == contents("local", name) != {}
