# ATR-Bench (arXiv 2505.16850): one shared test set, scored as the mean of the last five rounds.
# Later layers win: defaults, then the dataset's, then the method's, then the user's spec.
defaults:
  partition: {name: dirichlet, clients: 10}
  model: simple-cnn
  method: fedavg
  aggregator: mean
  train:
    rounds: 100
    epochs: 10
    batch_size: 64
    lr: 0.01
    momentum: 0.9
    weight_decay: 1.0e-5
    augment: true
    drop_last: true

datasets:
  # Not in the paper. Its clients hold a batch or two, so none is dropped.
  optdigits: {model: mlp, train: {augment: false, drop_last: false}}

methods:
  scaffold: {train: {momentum: 0.0}}
