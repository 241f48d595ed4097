"""`l2l push` and `hf://`. They run in other processes, since huggingface_hub reads its address as it is imported."""

import json
import pickle
import threading
from pathlib import Path

import pytest

import l2l
from tests.checkpoint.hub_server import TOKEN, Hub
from tests.helpers import python, sgd

LOADS_EVERYWHERE = """
import json, l2l, torch, problems
from l2l.specs.net_specs import saved_optimizer
from l2l.specs.settings import ProblemSettings

weight = torch.ones(1, requires_grad=True)
weight.grad = torch.ones(1)
l2l.TorchOptimizer([weight], "hf://lab/descent").step()
print(weight.item())
child = l2l.MetaOptimizer(mine={"net_path": "hf://lab/descent@main"})
data = torch.ones(2, 1), torch.ones(2, 1)
child.meta_minimize(problems.from_torch(torch.nn.Linear(1, 1), data, torch.nn.MSELoss()), 1, estimator="nres").step()
print(child.describe("mine").provenance[0].parent.source)
print(list(l2l.MetaOptimizer.load("hf://lab/two").configs()), list(l2l.inspect("hf://lab/two/b.l2l").nets))
print(list(saved_optimizer("hf://lab/two", ProblemSettings()).optimizer.configs()))
"""


@pytest.fixture
def hub(monkeypatch):
    server = Hub()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    variables = {"HF_ENDPOINT": server.url, "HF_HOME": Path("hub").absolute(), "HF_TOKEN": TOKEN}
    for name, value in (variables | {"HF_HUB_DISABLE_TELEMETRY": 1, "HF_HUB_OFFLINE": 0, "NO_PROXY": "*"}).items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.delenv("HF_HUB_CACHE", raising=False)
    yield server
    server.shutdown()
    server.server_close()


def command(*arguments, **variables):
    done = python("-m", "l2l", *arguments, **variables)
    return done.returncode, done.stdout + done.stderr


def test_what_is_pushed_loads_wherever_a_path_is_taken(hub):
    l2l.MetaOptimizer(a=sgd(1), b=sgd(2)).save("two")
    l2l.MetaOptimizer(net=sgd(0.25)).save("descent")
    Path("descent/history.csv").write_text("private")
    assert command("push", "two", "lab/descent") == (0, "It is at hf://lab/descent, which is private.\n")
    assert command("push", "descent", "hf://lab/descent", "--public")[1].endswith("private.\n")
    assert command("push", "two", "lab/two", "--public")[1].endswith("public.\n")
    files = hub.repositories["lab/descent"]
    assert files.keys() == {".gitattributes", "README.md", "net.l2l"}
    assert files["net.l2l"] == Path("descent/net.l2l").read_bytes()
    assert all(words in files["README.md"] for words in (b"library_name: l2l", b'"hf://lab/descent"', b"    net: Sgd"))

    done = python("-c", LOADS_EVERYWHERE)
    parent = f"hf://lab/descent@{hub.commit_of('lab/descent')}/net.l2l"
    assert done.stdout.splitlines() == ["0.75", parent, "['a', 'b'] ['b']", "['a', 'b']"], done.stderr
    _, offline = command("inspect", "hf://lab/descent", "--json", HF_HUB_OFFLINE="1")
    assert json.loads(offline)["nets"]["net"]["net_options"]["learning_rate"] == 0.25


def test_mistakes_get_one_line_and_nothing_is_run_or_lost(hub):
    class Touches:
        def __reduce__(self):
            return Path("ran").touch, ()

    hub.repositories = {"lab/bert": {"model.safetensors": b"x"}, "lab/pickle": {"cw.l2l": pickle.dumps(Touches())}}
    cases = {
        ("inspect", "hf://lab/missing"): "cannot download hf://lab/missing",
        ("inspect", "hf://lab/bert"): "holds no .l2l file",
        ("inspect", "hf://lab/pickle"): "cw.l2l",
        ("inspect", "hf://lab"): "hf://owner/name",
        ("push", "mnist", "lab/bert"): "holds another model",
    }
    for arguments, message in cases.items():
        status, printed = command(*arguments)
        assert (status, message in printed.splitlines()[-1], "Traceback" in printed) == (2, True, False), printed
    assert "cannot upload" in command("push", "mnist", "lab/new", HF_TOKEN="wrong")[1]
    assert (list(hub.repositories["lab/bert"]), Path("ran").exists()) == (["model.safetensors"], False)
