pretrained-quadratic:
  run: train
  config:
    problem: {name: quadratic, options: {distribution: normal}}
    recipe: recommended
    net: CoordinateWiseDeepLSTM
    net_options: {preprocess_name: LogAndSign, preprocess_options: {k: 5}, scale: 0.1, initializer: {linear: zeros}}
    learning_rate: 0.005
    num_epochs: 400
    evaluation_period: 50
    evaluation_epochs: 5
