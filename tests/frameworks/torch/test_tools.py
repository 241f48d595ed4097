"""TorchOptimizer under other people's tools, in processes of their own."""

import subprocess
import sys
from pathlib import Path

import torch

import l2l
from tests.frameworks.test_feedback import feedback_net
from tests.frameworks.torch.models import WIDE, loss_of, new_model, train
from tests.helpers import assert_close, environment, python

REPLICA = """
import sys, torch, l2l
import torch.distributed.checkpoint as checkpoint
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.fsdp import fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.nn.parallel import DistributedDataParallel
from l2l.frameworks.torch.sharding import gathered
from tests.frameworks.torch.models import *
rank = int(sys.argv[1])
rows = slice(rank, None, 2)
torch.distributed.init_process_group("gloo", f"file://{sys.argv[2]}", rank=rank, world_size=2)

model = DistributedDataParallel(new_model(WIDE))
train(model, l2l.TorchOptimizer(model, steps=8), 8, rows)
torch.save(model.module.state_dict(), f"replicated-{rank}.pt")

for kind, wrap in ("informed", DistributedDataParallel), ("informed-sharded", fully_shard):
    model = wrap(new_model(WIDE), **{"gradient_as_bucket_view": True} if kind == "informed" else {})
    validation = lambda: loss_of(model, slice(rank, 8, 2))
    take_steps(model, l2l.TorchOptimizer(model.parameters(), "feedback", steps=16, validation=validation), 16, rows)
    torch.save({name: gathered(weight) for name, weight in model.state_dict().items()}, f"{kind}-{rank}.pt")

def sharded():
    model = fully_shard(new_model(WIDE))
    return model, l2l.TorchOptimizer(model.parameters(), steps=8)

def whole(model):
    return {name: weight.full_tensor() for name, weight in model.state_dict().items()}

model, optimizer = sharded()
take_steps(model, optimizer, 4, rows)
counts = [sum(hasattr(state, "placements") for state in optimizer.state[model[at].weight].values()) for at in (0, 2)]
assert counts == [2, 3]  # the outputs' Gram matrix and root; two moments and the anchor
checkpoint.save(dict(zip("mo", get_state_dict(model, optimizer))), checkpoint_id="checkpoint")
take_steps(model, optimizer, 4, rows)
torch.save(whole(model), f"sharded-{rank}.pt")

resumed, optimizer = sharded()
saved = dict(zip("mo", get_state_dict(resumed, optimizer)))
checkpoint.load(saved, checkpoint_id="checkpoint")
set_state_dict(resumed, optimizer, model_state_dict=saved["m"], optim_state_dict=saved["o"])
take_steps(resumed, optimizer, 4, rows)
torch.testing.assert_close(whole(resumed), whole(model), rtol=0, atol=0)

def without_redundancy():
    model = new_model()
    return model, ZeroRedundancyOptimizer(model.parameters(), l2l.TorchOptimizer, steps=8)

model, optimizer = without_redundancy()
take_steps(model, optimizer)
optimizer.consolidate_state_dict()
if rank == 0:
    torch.save([model.state_dict(), optimizer.state_dict()], "zero.pt")
take_steps(model, optimizer)
resumed, optimizer = without_redundancy()
for owner, saved in zip((resumed, optimizer), torch.load("zero.pt")):
    owner.load_state_dict(saved)
take_steps(resumed, optimizer)
torch.testing.assert_close(resumed.state_dict(), model.state_dict(), rtol=0, atol=0)

torch.distributed.destroy_process_group()
assert "tensorflow" not in sys.modules
"""

TRAINER = """
import torch, transformers, l2l

rows = torch.stack([torch.arange(start, start + 8) % 8 for start in range(8)])

def new_model():
    torch.manual_seed(0)
    without_dropout = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0}
    config = transformers.GPT2Config(vocab_size=8, n_positions=8, n_embd=16, n_layer=1, n_head=2, **without_dropout)
    return transformers.GPT2LMHeadModel(config)

def trained(**options):
    model = new_model()
    arguments = transformers.TrainingArguments(
        "out", max_steps=20, save_steps=10, use_cpu=True, lr_scheduler_type="constant", max_grad_norm=0,
        train_sampling_strategy="sequential",
    )
    data = [{"input_ids": row, "labels": row} for row in rows]
    optimizer = l2l.TorchOptimizer(model, steps=20)
    transformers.Trainer(model, arguments, train_dataset=data, optimizers=(optimizer, None)).train(**options)
    return model.state_dict()

whole = trained()
torch.testing.assert_close(trained(resume_from_checkpoint="out/checkpoint-10"), whole, rtol=0, atol=0)

model = new_model()
optimizer = l2l.TorchOptimizer(model, steps=20)
for _ in range(20):
    optimizer.zero_grad()
    model(rows, labels=rows, num_items_in_batch=torch.tensor(rows.numel())).loss.backward()  # as the Trainer counts
    optimizer.step()
torch.testing.assert_close(whole, model.state_dict(), rtol=0, atol=0)
"""

OLD_NUMBA = """
import sys, numba, torch, l2l
numba.__version__ = "0.61.2"
x = torch.ones(3, requires_grad=True)
x.grad = torch.ones(3)
l2l.TorchOptimizer([x]).step()
assert (x < 1).all() and "l2l.kernels" not in sys.modules
"""


def test_two_processes_take_the_steps_of_one_and_resume_exactly():
    feedback_net("feedback")
    variables = environment(GLOO_SOCKET_IFNAME="lo0" if sys.platform == "darwin" else "lo")
    command = [sys.executable, "-c", REPLICA]
    replicas = [subprocess.Popen([*command, str(rank), Path("meeting").absolute()], env=variables) for rank in (0, 1)]
    try:
        assert [replica.wait(120) for replica in replicas] == [0, 0]
    finally:
        for replica in replicas:
            replica.kill()
    model = new_model(WIDE)
    plain = train(model, l2l.TorchOptimizer(model, steps=8), 8)
    model = new_model(WIDE)
    informed = train(
        model, l2l.TorchOptimizer(model, "feedback", steps=16, validation=lambda: loss_of(model, slice(8))), 16
    )
    for kind, expected in {
        "replicated": plain,
        "sharded": plain,
        "informed": informed,
        "informed-sharded": informed,
    }.items():
        saved = [torch.load(f"{kind}-{rank}.pt") for rank in (0, 1)]
        first, second = (dict(enumerate(weight.numpy() for weight in own.values())) for own in saved)
        assert_close(first, second, 0)
        assert_close(first, expected, 1e-3)


def test_beside_an_old_numba_it_takes_the_plain_step():
    done = python("-c", OLD_NUMBA)
    assert done.returncode == 0, done.stderr


def test_lightning_s_wrapper_gives_the_steps_that_are_left():
    import pytorch_lightning as lightning

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layers = new_model()

        def training_step(self, batch, _):
            self.saved = self.optimizers().state_dict()
            return loss_of(self.layers, batch)

        def configure_optimizers(self):
            return l2l.TorchOptimizer(self.parameters(), steps=20)

    model = Model()
    lightning.Trainer(max_steps=5, accelerator="cpu", barebones=True).fit(model, torch.utils.data.DataLoader(range(9)))
    assert model.saved["l2l"]["steps_left"] == 16


def test_hugging_face_s_trainer_gives_the_plain_loop_s_weights_and_resumes():
    done = python("-c", TRAINER, HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")
    assert done.returncode == 0, done.stderr
