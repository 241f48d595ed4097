# Meta-trains `general-3`; rounds.py runs it. Each round goes on from the last one's weights, on tasks of its own.
net: FeedbackMLP
every_round:
  recipe: original
  evaluation_problem: {name: problems.suites.training:family, options: {first: 10024, count: 1}}
  evaluation_epochs: 1
  evaluation_period: 1000000  # only at the end
  target: validation
  objective: log_final
  estimator: nres
  compile: never
  particles: 2
  episodes_per_update: 28
  clip_differences: 0.3
  scale_differences: true
  unroll_length: 1000000  # whole episodes
  min_num_steps: 100
  num_steps: 10000
  log_period: 1
  worker_memory: 6
rounds:
  - problem: {name: problems.suites.training:family, options: {first: 0, count: 280}}
    sigma: 0.15
    learning_rate: 0.025
    net_decay: 0.2
    schedule: linear
    num_epochs: 100
