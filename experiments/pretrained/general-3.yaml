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
# The rounds' models are small. These are added to their weights, and were chosen on the development suite and on more
# of the rounds' family, by fractional factorial designs. A row is a feature of FeedbackMLP's, and the columns are its
# outputs: step size, momentum rate, epsilon, decay, shrinkage, pull, damping and the integral's offset.
offsets:
  w:
    - [-0.09, 0, 0, 0.32, 0, 0, 0, 0]  # is a vector
    - [0, 0, 0, 0, 0, 0, 0, 0]  # is a filter
    - [0, 0, 0, 0.32, 0, 0, 0.12, 0]  # aspect
    - [0.23, 0, 0, 0, 0, 0, 0, 0]  # width
    - [0, 0, 0, 0, 0, 0, 0, 0]  # s
    - [0.12, 0, 0, 0, 0, 0, 0, 0]  # start size
    - [0, 0, 0, 0, 0, 0, 0, 0]  # growth
    - [0.3, 0.2, 0.2, 0.7, -0.9, -0.7, 0, 0.3]  # rows in a batch
    - [0, 0, 0, 0, 0, 0, 0, 0]  # matrices
    - [0, 0, 0, 0.22, 0, 0.19, -2, 0]  # model size
    - [0, 0, 0, 0, 0, 0, 0, 0]  # span
    - [0, 0, 0, 0, 0, 0.19, 0.24, 0]  # power
    - [0, 0, 0, 0, 0, 0, 0, 0]  # fall
    - [0, 0, 0, 0, 0, 0, 0, 0]  # x₁
    - [0, 0, 0, 0, 0, 0, 0, 0]  # x₂
    - [0, 0, 0, 0, 0, 0, 0, 0]  # x₃
    - [0, 0, 0, 0, 0, 0.21, 0, 0]  # x₄
    - [0, 0, 0, -0.17, 0, 0, 0, 0]  # e
    - [0, 0, 0, 0, 0, 0, 0, 0]  # bar of s
    - [0, 0.08, 0, 0, 0, 0.24, 0, 0]  # bar of power
    - [-0.33, 0, 0, 0.3, 0, 0, 0, 0]  # bar of fall
    - [0, 0, 0, 0, 0, 0, 0, 0]  # bar of x₁
    - [0.11, 0, 0, 0, 0, -0.26, 0, 0]  # bar of x₂
    - [-0.17, 0.36, 0, 0.41, 0, 1.5, 2.5, 0.91]  # bar of gap
    - [-0.01, 0, 0, -0.32, 0, -0.02, 0, 0]  # integral
    - [0, 0, -0.1, -0.55, 0, 0.07, 0, 0]  # no validation data
    - [-0.05, 0.16, 0, 0.24, 0, -0.53, -0.08, 0]  # progress
    - [0.25, 0.08, 0, 0.5, 0, 0.1, 0.16, 0]  # early steps
  b: [-0.06, 0.1, -0.31, 0.45, 0.18, 0.39, -0.14, -0.2]
# A last round has no feedback, and its changes go only to the weights for such runs.
without_feedback:
  round:
    problem:
      name: problems.suites.training:family
      options: {first: 1120, count: 420, noisy_share: 0.1, feedback_share: 0}
    num_steps: 4000
    sigma: 0.085
    learning_rate: 0.0075
    clip_differences: 0.04
    schedule: cosine
    num_epochs: 100
  # Of each output's change. Only the decay's stands clear of the noise, and two outputs need feedback to act.
  kept_shares: [0.5, 0.5, 0.5, 1, 0, 0.5, 0.5, 0]
  # Each is a feature, an output and an offset, chosen like those above. The round alone decays every model whose
  # gradients fall. These spare long runs, and weights that haven't grown, as in a regression without noise.
  offsets:
    - [6, 3, 2]  # growth
    - [7, 3, -2.4]  # rows in a batch
    - [9, 3, 0.4]  # model size
    - [10, 3, -1.4]  # span
    - [11, 3, 0.8]  # power
    - [13, 3, -0.4]  # x₁
    - [25, 3, -1.05]  # no validation data
    - [25, 0, 0.05]
