# Adapts general-3 to narrow MLPs on Fashion-MNIST.
adapt:
  run: train
  config:
    recipe: adapt
    num_steps: 200
    problem:
      family:
        - {name: fashion_mnist, options: {width: 32, activation: relu, stddev: null}}
        - {name: fashion_mnist, options: {width: 64, activation: relu, stddev: null}}
