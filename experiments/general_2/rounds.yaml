# Meta-trains `general-2`; train.py runs it. Each round goes on from the last one's weights, on members of its own.
every_round:
  evaluation_problem: {name: generated:members, options: {first: 10000, count: 11}}
  evaluation_epochs: 44
  target: validation
  objective: early_stopping
  estimator: nres
  compile: always
  particles: 8
  sigma: 0.05
  clip_differences: 0.1
  scale_differences: true
  unroll_length: 1000000  # whole episodes
  episodes_per_update: 8
  schedule: linear
  log_period: 10
rounds:
  - problem: {name: generated:members, options: {first: 0, count: 55}}
    min_num_steps: 100
    num_steps: 1200
    learning_rate: 0.01
    num_epochs: 400
    evaluation_period: 400
