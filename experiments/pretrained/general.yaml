# Meta-trains `general`. Each entry of a family stands for `size` random members.
general:
  run: train
  config:
    recipe: original
    problem:
      size: 4
      family: &kinds
        - name: problems.generated.small_models:perceptron
          options:
            side: {choice: [7, 14, 14, 28]}
            width: &width {randint: [16, 65]}
            depth: {choice: [1, 2, 3]}
            activation: &activation {choice: [relu, relu, tanh, silu, elu, sigmoid]}
            norm: {choice: [null, null, null, batch, layer]}
            gain: {choice: [1, 1, 1, 0.2, 5, 50]}
            batch_size: &batch_size {choice: [16, 32, 64, 128]}
        - name: problems.generated.small_models:perceptron
          options: {side: 28, width: *width, depth: {choice: [1, 2, 3]}, activation: relu, norm: null, gain: 1,
                    batch_size: &small {choice: [16, 32]}}
        - name: problems.generated.small_models:perceptron
          options: {side: 7, width: *width, depth: {choice: [4, 6, 8]}, activation: {choice: [relu, relu, tanh]},
                    norm: null, gain: 1, batch_size: *small}
        - rescale: [0.3, 3]
          family:
            name: problems.generated.small_models:built_in
            options: {name: digits, width: *width, depth: {choice: [1, 2]}, activation: *activation,
                      batch_size: *batch_size, stddev: {choice: [null, 0.01, 0.1]}}
        - name: problems.generated.small_models:autoencoder
          options: {width: *width, code: {randint: [4, 17]}, activation: *activation, batch_size: *batch_size}
        - name: problems.generated.small_models:regression
          options:
            inputs: {randint: [2, 25]}
            width: *width
            depth: {choice: [0, 1, 2, 3]}
            activation: *activation
            gain: {loguniform: [0.1, 100]}
            noise: {loguniform: [0.02, 0.3]}
        - name: problems.generated.small_models:convolutions
          options: {channels: {randint: [4, 17]}, norm: {choice: [false, false, true]}, batch_size: *small}
        - name: problems.generated.small_models:recurrent
          options: {width: {randint: [16, 49]}, gated: {choice: [false, true]}, batch_size: *small}
        - name: problems.generated.small_models:attention
          options: {width: {randint: [12, 33]}, batch_size: *small}
        - name: problems.generated.small_models:embeddings
          options: {symbols: {randint: [30, 300]}, width: {randint: [8, 33]}, batch_size: *batch_size}
    evaluation_problem: {family: *kinds, size: 2, seed: 1}
    net: TensorMLP
    estimator: nres
    particles: 8
    sigma: 0.06
    objective: log
    clip_norm: 1
    num_steps: 500
    unroll_length: 500
    learning_rate: 0.005
    schedule: linear
    num_epochs: 1100
    evaluation_period: 100
    evaluation_epochs: 20
