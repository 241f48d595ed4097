"""TorchOptimizer under other people's tools, in processes of their own."""

import subprocess
import sys
from pathlib import Path

import torch

import l2l
from tests.frameworks.torch.models import new_model, train
from tests.helpers import assert_close, environment, python

REPLICA = """
import sys, torch, l2l
from tests.frameworks.torch.models import *
rank = int(sys.argv[1])
torch.distributed.init_process_group("gloo", f"file://{sys.argv[2]}", rank=rank, world_size=2)
model = torch.nn.parallel.DistributedDataParallel(new_model())
train(model, l2l.TorchOptimizer(model), rows=slice(rank, None, 2))
torch.save(model.module.state_dict(), f"{rank}.pt")
torch.distributed.destroy_process_group()
assert "tensorflow" not in sys.modules
"""

TRAINER = """
import torch, transformers, l2l

def trained(**options):
    torch.manual_seed(0)
    config = transformers.GPT2Config(vocab_size=8, n_positions=8, n_embd=16, n_layer=1, n_head=2)
    model = transformers.GPT2LMHeadModel(config)
    rows = [torch.arange(start, start + 8) % 8 for start in range(8)]
    arguments = transformers.TrainingArguments("out", max_steps=20, save_steps=10, logging_steps=1, use_cpu=True)
    data = [{"input_ids": row, "labels": row} for row in rows]
    trainer = transformers.Trainer(model, arguments, train_dataset=data, optimizers=(l2l.TorchOptimizer(model), None))
    trainer.train(**options)
    return model.state_dict(), [row["loss"] for row in trainer.state.log_history if "loss" in row]

whole, losses = trained()
resumed, _ = trained(resume_from_checkpoint="out/checkpoint-10")
assert losses[-1] < 0.7 * losses[0], losses
torch.testing.assert_close(resumed, whole, rtol=0, atol=0)
"""


def test_two_replicas_take_the_steps_of_one_process():
    variables = environment(GLOO_SOCKET_IFNAME="lo0" if sys.platform == "darwin" else "lo")
    command = [sys.executable, "-c", REPLICA]
    replicas = [subprocess.Popen([*command, str(rank), Path("meeting").absolute()], env=variables) for rank in (0, 1)]
    try:
        assert [replica.wait(120) for replica in replicas] == [0, 0]
    finally:
        for replica in replicas:
            replica.kill()
    model = new_model()
    expected = train(model, l2l.TorchOptimizer(model))
    first, second = (dict(enumerate(own.numpy() for own in torch.load(f"{rank}.pt").values())) for rank in (0, 1))
    assert_close(first, second, 0)
    assert_close(first, expected, 1e-3)


def test_hugging_face_s_trainer_trains_saves_and_resumes():
    done = python("-c", TRAINER, HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")
    assert done.returncode == 0, done.stderr
