# fedcore's own study. See docs/privacy.md. Each clipping bound was the best of three at ε = 1 on
# the embedded digits, with seed 9. Nothing was tuned on the other datasets.
title: Accuracy against ε
track: trust
caption: >
  The noise is the least that keeps the whole run within the budget, at δ = 0.00001. DP-FedAvg
  protects a whole client, one of many small ones. DP-SGD protects one sample, among ten clients.

base:
  dataset: fashion-mnist
  model: linear
  train: {epochs: 1, lr: 0.1, momentum: 0, augment: false, drop_last: false}

grid:
  mechanism:
    DP-FedAvg: &clients
      partition: {name: iid, clients: 500}
      train: {sample_rate: 0.2, batch_size: 10}
      privacy: {name: dp-fedavg, clip: 0.3}
    DP-FedAvg, adaptive clipping:
      <<: *clients
      privacy: {name: dp-fedavg, clip: 0.3, adaptive: true}
    DP-SGD: {partition: iid, privacy: {name: dp-sgd, clip: 3}}
  budget:
    No noise: &none {privacy: none}
    ε = 8: &most {privacy: {epsilon: 8}}
    ε = 3: {privacy: {epsilon: 3}}
    ε = 1: &least {privacy: {epsilon: 1}}

presets:
  demo:
    base: {dataset: optdigits, train: {rounds: 20}}
    grid: {seed: [0], budget: {No noise: *none, ε = 8: *most, ε = 1: *least}}
  laptop:
    base: {dataset: usps}
    grid: {seed: [0]}
  rehearsal:
    base: {dataset: usps}
    grid: {budget: {ε = 8: *most}}

table:
  rows: [mechanism, budget]
  metrics: [accuracy, epsilon, noise-multiplier]

figures:
  accuracy:
    kind: bars
    caption: Final accuracy at each privacy budget.
    compare: budget
    across: mechanism
