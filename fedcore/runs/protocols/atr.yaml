# ATR-Bench (arXiv 2505.16850): one shared test set, scored as the mean of the last five rounds.
# Later layers win: defaults, then the dataset's, then the method's, then the user's spec.
defaults:
  partition: dirichlet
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
  cifar-100: {model: resnet-50, train: {lr: 0.1}}
  tiny-imagenet: {model: {name: resnet-50, size: 32}}
  digits:
    partition: {name: domain, ratio: 0.1}
    model: resnet-18
    train: {rounds: 50, batch_size: 16, drop_last: false}
  office-caltech: &photographs
    partition: {name: domain, ratio: 0.3}
    model: resnet-34
    train: {rounds: 50, batch_size: 16, lr: 0.001, drop_last: false}
  pacs: *photographs
  office31: *photographs
  office-home: *photographs
  # Not in the paper.
  optdigits-domains:
    partition: {name: domain, ratio: 0.5}
    model: mlp
    train: {rounds: 50, batch_size: 16, augment: false, drop_last: false}

methods:
  scaffold: {train: {momentum: 0.0}}

# Defaults for the options of a method's parts, however they are combined.
options:
  fedopt: {momentum: 0.9}
