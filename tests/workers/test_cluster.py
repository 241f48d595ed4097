"""On real Ray clusters that stay on the loopback address."""

import json
import os
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import psutil

from l2l import sweep
from l2l.workers.cluster import private_environment
from tests.helpers import contents, python, start_l2l, wait_until
from tests.sweep.test_survival import SPEC, is_gone, records, unbroken
from tests.sweep.trainables import steps

NODE = {"object_store_memory": 10**8, "node_ip_address": "127.0.0.1"}


@contextmanager
def head_alone(cpus):
    # The nodes have another package called `tests`, as some libraries install. Workers must import the driver's.
    Path("installed/tests").mkdir(parents=True)
    Path("installed/tests/__init__.py").touch()
    import_path = os.pathsep.join([str(Path("installed").absolute()), os.environ["PYTHONPATH"]])
    ours = {"RAY_AUTH_TOKEN": "0" * 64, "PYTHONPATH": import_path}
    ours |= {"RAY_health_check_initial_delay_ms": "1000", "RAY_health_check_period_ms": "300"}  # or a loss takes 15 s
    with private_environment() as variables, mock.patch.dict(os.environ, variables | ours):
        from ray.cluster_utils import Cluster

        cluster = Cluster()
        try:
            cluster.add_node(include_dashboard=False, num_cpus=cpus, **NODE)
            yield cluster
        finally:
            cluster.shutdown()


@contextmanager
def two_nodes():
    with head_alone(cpus=1) as cluster:
        yield cluster, cluster.add_node(num_cpus=1, **NODE)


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


def test_a_cluster_with_no_workers_yet_is_waited_for_and_used_as_it_grows():
    Path("spec.json").write_text(json.dumps(SPEC))
    Path("wait").touch()
    with head_alone(cpus=0) as cluster:
        Path("other_ray.py").write_text(
            "import ray, l2l.cli\nray.__version__ = '0.1'\n"
            f"l2l.cli.main(['sweep', 'spec.json', '--address={cluster.address}'])"
        )
        refused = python("other_ray.py")
        assert (refused.returncode, "mismatch" in refused.stderr, "Traceback" in refused.stderr) == (2, True, False)

        driver = start_l2l("sweep", "spec.json", "--address", cluster.address)
        assert any("waiting for the cluster to grow" in line for line in driver.stdout)
        for nodes in (1, 2):
            cluster.add_node(num_cpus=1, **NODE)
            wait_until(lambda nodes=nodes: len(steps()) == 7 * nodes)  # A trial waits on each node.
        Path("wait").unlink()
        output = driver.communicate()[0]
        assert driver.returncode == 0, output
    assert len(steps()) == 24


def test_it_starts_twice_in_one_process():
    Path("script.py").write_text(
        "import os\nfrom l2l import sweep\n"
        "run = lambda config: {'gpus': os.environ['CUDA_VISIBLE_DEVICES'], 'n': config['n']}\n"
        "print([sweep.run({'run': run, 'config': {'n': n}}, executor='ray')[0].result['n'] for n in (1, 2)])\n"
    )
    done = python("script.py", HOME=str(Path.cwd()))
    assert done.stdout == "[1, 2]\n", done.stderr


def test_training_on_a_cluster_of_its_own_gives_the_local_results():
    config = {
        "problem": "quadratic",
        "num_epochs": 2,
        "num_steps": 6,
        "evaluation_epochs": 1,
        "second_derivatives": False,
    }
    Path("spec.json").write_text(json.dumps({"run": "train", "config": config}))
    driver = start_l2l("sweep", "spec.json", "--executor", "ray", "--local-dir", "ray")
    sweep.run("spec.json", local_dir="local")
    output = driver.communicate()[0]
    assert driver.returncode == 0, output
    assert "absl::" not in output  # TensorFlow prints this as it loads, and the driver has no need of it.
    for name in ("*.l2l", "result.json", "*.safetensors"):
        assert contents("ray", name) == contents("local", name) != {}
