# The recommended recipe on MNIST, from five seeds.
recipe-seeds:
  run: train
  repeat: 5
  config: {problem: mnist, recipe: recommended, target: training}
