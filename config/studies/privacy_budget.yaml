# fedcore's own study. See docs/privacy.md. No setting in it has been tuned.
title: Accuracy against ε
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
      privacy: dp-fedavg
    DP-FedAvg, adaptive clipping: {<<: *clients, privacy: {name: dp-fedavg, adaptive: true}}
    DP-SGD: {partition: iid, privacy: dp-sgd}
  budget:
    No noise: &none {privacy: none}
    ε = 8: &most {privacy: {epsilon: 8}}
    ε = 3: {privacy: {epsilon: 3}}
    ε = 1: &least {privacy: {epsilon: 1}}

presets:
  demo:
    base: {dataset: optdigits}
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
