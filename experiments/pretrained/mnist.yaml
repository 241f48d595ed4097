pretrained-mnist:
  run: train
  config:
    problem: mnist
    recipe: recommended
    descent: soap
    first_unroll_weight: 0.3
    num_epochs: 700
    evaluation_period: 50
    evaluation_epochs: 20
