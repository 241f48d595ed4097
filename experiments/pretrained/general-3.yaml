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
    clip_differences: 0.3
    scale_differences: true
    num_epochs: 50
  # A task now counts by how much its loss changes, and more of them can be overfitted.
  - problem: {name: problems.suites.training:family, options: {first: 280, count: 420, noisy_share: 0.3}}
    sigma: 0.12
    learning_rate: 0.02
    net_decay: 0.4
    clip_differences: 0.08
    schedule: cosine
    num_epochs: 165
