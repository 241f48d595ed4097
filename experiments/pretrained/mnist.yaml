# One episode in four has ELU units. Trained on sigmoids alone, the net takes first steps far too large for others.
pretrained-mnist:
  run: train
  config:
    problem: {family: [mnist, mnist, mnist, {name: mnist, options: {activation: elu}}]}
    evaluation_problem: mnist
    recipe: recommended
    target: training
    descent: soap
    first_unroll_weight: 0.3
    num_epochs: 900
    evaluation_period: 50
    evaluation_epochs: 20
