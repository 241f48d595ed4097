# Meta-trains `general-2`; train.py runs it. Each round goes on from the last one's weights, on members of its own.
every_round:
  evaluation_problem:
    name: generated:members
    options:
      first: 10000
      count: 11
      kinds: &first_kinds [classification, regression, images, deep, convolutional, recurrent, attention, sparse,
                           classification, regression, sparse]
  evaluation_epochs: 44
  evaluation_period: 1000000  # only at the end
  target: validation
  objective: early_stopping
  estimator: nres
  compile: always
  particles: 8
  scale_differences: true
  unroll_length: 1000000  # whole episodes
  min_num_steps: 100
  schedule: linear
  log_period: 10
rounds:
  - problem: {name: generated:members, options: {first: 0, count: 55, kinds: *first_kinds}}
    num_steps: 1200
    sigma: 0.05
    clip_differences: 0.1
    episodes_per_update: 8
    learning_rate: 0.01
    num_epochs: 400
  - problem:
      name: generated:members
      options:
        first: 100
        count: 65
        kinds: &kinds [classification, regression, images, deep, convolutional, recurrent, attention, sparse,
                       wide, residual, wide, regression, sparse]
    num_steps: 1600
    sigma: 0.1
    clip_differences: 0.2
    episodes_per_update: 12
    learning_rate: 0.008
    net_decay: 0.3
    num_epochs: 480
