# The paper's LSTM on quadratics: two sizes, two scales and two unroll lengths, twice each.
lstm-grid:
  run: train
  repeat: 2
  stop: {epoch: 200}
  config:
    recipe: original
    problem: quadratic
    nets:
      cw:
        net: CoordinateWiseDeepLSTM
        net_options:
          layers: {grid_search: [[20], [20, 20]]}
          scale: {grid_search: [0.1, 1.0]}
    unroll_length: {grid_search: [10, 20]}
    learning_rate: {eval: "0.02 / spec.config.unroll_length"}
    evaluation_period: 20
