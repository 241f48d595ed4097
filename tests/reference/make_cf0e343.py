"""Wrote cf0e343/, with that commit's l2l on the import path. A later l2l must never write those files again."""

import os
import pickle
import shutil
from pathlib import Path

import jax
import numpy as np
import tensorflow as tf
import torch

import l2l
from l2l import sweep
from tests import stored_models as models
from tests.helpers import run_l2l

os.chdir(Path(__file__).with_name("cf0e343"))
ends = {}

pinned = {name: models.pretrained_steps(name, None) for name in models.PRETRAINED}
np.savez("pretrained_steps.npz", **pinned, with_steps=models.pretrained_steps("general-2", models.PINNED_STEPS))

model = models.torch_model()
optimizer = l2l.TorchOptimizer(model.parameters(), weight_decay=models.DECAY, steps=models.STEPS)
models.torch_steps(model, optimizer)
torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, "torch.pt")
Path("torch.pickle").write_bytes(pickle.dumps((model, optimizer)))
ends["torch"] = models.torch_steps(model, optimizer)

for name, with_attention in (("optax", False), ("optax_attention", True)):
    optimizer = l2l.optax_optimizer(weight_decay=models.DECAY, steps=models.STEPS)
    params = models.optax_params(with_attention)
    halfway = models.optax_steps(optimizer, params, optimizer.init(params))
    np.savez(f"{name}.npz", *jax.tree.leaves(halfway))
    Path(f"{name}.pickle").write_bytes(pickle.dumps(jax.device_get(halfway)))
    ends[name] = models.flat(jax.tree.leaves(models.optax_steps(optimizer, *halfway)[0]))

model = models.keras_model()
model.compile(l2l.KerasOptimizer(weight_decay=models.DECAY, steps=models.STEPS), "mse")
models.keras_steps(model)
model.save("attention.keras")
model.save_weights("attention.weights.h5")
tf.train.Checkpoint(model=model, optimizer=model.optimizer).write("attention")
ends["keras"] = models.keras_steps(model)

for name, flags in models.RUNS.items():
    run_l2l("train", *flags, "--num_epochs=2", *([] if name == "default" else [f"--save_path={name}"]))
    run_l2l("train", *flags, "--num_epochs=4", "--save_path=whole")
    weights = l2l.checkpoint.state.read(Path("whole/checkpoint.safetensors"))["state"]["weights"]
    ends[name] = models.flat(jax.tree.leaves(weights))
    shutil.rmtree("whole")
Path("runs").rename("unnamed")

sweep.run(models.sweep_spec(2), local_dir="sweeps")
trials = sweep.run(models.sweep_spec(4), local_dir="whole")
ends["sweep"] = np.array([[row["evaluation_loss"] for row in trial.rows] for trial in trials])
shutil.rmtree("whole")

np.savez("ends.npz", **ends)
