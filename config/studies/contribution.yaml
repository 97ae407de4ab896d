# The contribution column of ATR-Bench's Table 5, with Shapley values beside it.
title: Contribution
caption: How well the weights that clients get agree with what they add to the global model.

base:
  measure: {shapley: true}

grid:
  method: [fedavg, fedprox, scaffold, fednova, moon, fedrs, feddyn, fedopt, fedproto, fedntd]
  dataset: [cifar-10, cifar-100, mnist, fashion-mnist]
  beta: [0.5]

presets:
  demo:
    # With ATR-Bench's settings SCAFFOLD takes far smaller steps, and needs more than ten rounds.
    base: {train: {momentum: 0, lr: 0.3}}
    grid: {dataset: [optdigits], method: [fedavg, {name: scaffold, server_lr: 1}, fednova]}
  laptop:
    grid: {dataset: [usps]}
  rehearsal:
    base: {measure: {permutations: 1}}
    grid: {method: [fedavg]}

table:
  rows: [method]
  columns: [dataset]
  metrics: [accuracy, contribution-match, shapley-match]

figures:
  clients:
    kind: clients
    caption: Each client's weight, beside two measures of what it added.
    panels: [method]
