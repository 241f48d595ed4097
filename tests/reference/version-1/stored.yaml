run: train
local_dir: sweeps
stop: {epoch: 2}
config: {problem: simple, num_steps: 5, evaluation_epochs: 1, evaluation_period: 1}
