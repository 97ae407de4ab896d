# The contribution column of ATR-Bench's Table 5, with Shapley values beside it.
title: Contribution
caption: How well the weights that clients get agree with what they add to the global model.

base:
  measure: {shapley: true}

grid:
  method: [fedavg, fedprox, scaffold]
  dataset: [cifar-10, mnist, fashion-mnist]
  beta: [0.5]

presets:
  demo:
    grid: {dataset: [optdigits], method: [fedavg, fedprox, scaffold]}
  laptop:
    grid: {dataset: [usps, mnist]}

table:
  rows: [method]
  columns: [dataset]
  metrics: [accuracy, contribution-match, shapley-match]

figures:
  clients:
    kind: clients
    caption: Each client's weight, beside two measures of what it added.
    panels: [method]
