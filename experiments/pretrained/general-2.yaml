# Meta-trains `general-2`; rounds.py runs it. Each round goes on from the last one's weights, on tasks of its own.
net: HorizonMLP
every_round:
  recipe: original
  evaluation_epochs: 44
  evaluation_period: 1000000  # only at the end
  target: validation
  objective: early_stopping
  estimator: nres
  compile: always
  particles: 8
  sigma: 0.05
  scale_differences: true
  unroll_length: 1000000  # whole episodes
  schedule: linear
  log_period: 10
  worker_memory: 10
rounds:
  - problem:
      name: problems.generated.families:family
      options: &first_tasks
        first: 0
        count: 55
        kinds: [classification, regression, images, deep, convolutional, recurrent, attention, sparse,
                classification, regression, sparse]
        plenty_share: 0.45
        batch_factor: 1
        validation_size: 384
    evaluation_problem: {name: problems.generated.families:family, options: {<<: *first_tasks, first: 10000, count: 11}}
    min_num_steps: 100
    num_steps: 1200
    clip_differences: 0.1
    episodes_per_update: 8
    learning_rate: 0.01
    num_epochs: 400
  - problem:
      name: problems.generated.families:family
      options: &tasks
        first: 200
        count: 52
        kinds: [classification, regression, images, large, convolutional, recurrent, attention, sparse,
                wide, residual, smooth, large, regression]
        plenty_share: 0.55
        batch_factor: 1.5
        validation_size: 2048
    evaluation_problem:
      name: problems.generated.families:family
      options: {<<: *tasks, first: 10100, count: 13, validation_size: 768}
    min_num_steps: 120
    num_steps: 2000
    clip_differences: 0.15
    episodes_per_update: 10
    learning_rate: 0.006
    net_decay: 0.1
    schedule: constant
    num_epochs: 350
  - problem:
      name: problems.generated.families:family
      options: &wider_tasks
        <<: *tasks
        first: 300
        count: 44
        kinds: [classification, images, convolutional, recurrent, attention, sparse, wide, residual, smooth, images,
                regression]
        width_factor: 2
    evaluation_problem:
      name: problems.generated.families:family
      options: {<<: *wider_tasks, first: 10200, count: 11, validation_size: 768}
    min_num_steps: 120
    num_steps: 1200
    clip_differences: 0.1
    episodes_per_update: 8
    learning_rate: 0.004
    net_decay: 0.3
    num_epochs: 450
