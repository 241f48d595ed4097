# What `make demo` runs: four small learned optimizers for an MLP on scikit-learn's 8x8 digits.
demo:
  run: train
  config:
    problem: digits
    recipe: recommended
    net_options:
      layers: {grid_search: [[16], [16, 16]]}
      scale: {grid_search: [0.05, 0.15]}
    num_epochs: 80
    evaluation_period: 20
