# What `make demo` runs: four small learned optimizers for an MLP on scikit-learn's 8x8 digits.
demo:
  run: train
  config:
    problem: digits
    net: {grid_search: [FeatureMLP, TensorMLP]}
    learning_rate: {grid_search: [0.003, 0.01]}
    num_epochs: 80
    evaluation_period: 20
