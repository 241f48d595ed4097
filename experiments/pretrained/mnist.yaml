pretrained-mnist:
  run: train
  config:
    problem: mnist
    recipe: recommended
    num_epochs: 1000
    evaluation_period: 50
    evaluation_epochs: 20
