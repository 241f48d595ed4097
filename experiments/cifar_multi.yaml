# The cifar-multi preset: one LSTM for the filters and one for the rest.
# A zero output and a larger k let them learn within tens of episodes.
cifar-multi:
  run: train
  config:
    recipe: original
    problem: cifar-multi
    net_options:
      preprocess_options: {k: 8}
      scale: 0.02
      initializer: {linear: zeros}
    objective: log
    clip_norm: 1
    learning_rate: 0.006
    schedule: linear
    num_epochs: 60
    evaluation_period: 10
    evaluation_epochs: 1
