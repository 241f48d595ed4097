# For the loss at step 100 alone: a wider net, on sigmoids only, with little weight on the first steps.
pretrained-mnist-2:
  run: train
  config:
    problem: mnist
    recipe: recommended
    target: training
    net_options: {layers: [24, 24]}
    descent: soap
    unroll_length: 25
    first_unroll_weight: 0.1
    num_epochs: 900
    evaluation_period: 100
    evaluation_epochs: 20
