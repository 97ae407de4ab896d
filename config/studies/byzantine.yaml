# ATR-Bench, Table 7, with an undefended row and a column without attack.
title: Byzantine robustness
caption: >
  FedProx clients, of which a share Υ attack. Without attack, the rules that are told the number
  of attackers still expect that share.

base:
  method: fedprox

grid:
  dataset: [cifar-10, fashion-mnist, mnist, usps]
  beta: [0.5, 0.3]
  ratio: [0.2, 0.4]
  aggregator: [mean, median, trimmed-mean, multi-krum, rfa]
  attack: [none, pair-flipping, symmetry-flipping, random-noise, min-sum]

presets:
  demo:
    grid:
      dataset: [optdigits]
      beta: [0.5]
      # The demo's two-layer network shrugs off noise at the default 0.1.
      attack: [none, pair-flipping, symmetry-flipping, {name: random-noise, std: 1}, min-sum]
  laptop:
    grid: {dataset: [usps], beta: [0.5]}

table:
  panels: [dataset, beta]
  rows: [ratio, aggregator]
  columns: [attack]
  metrics: [accuracy, accuracy-decline]

figures:
  heatmap:
    kind: heatmap
    caption: Final accuracy of each defence under each attack.
    compare: aggregator
    across: attack
    panels: [dataset, beta, ratio]
  curves:
    kind: curves
    caption: Test accuracy of the global model after each round.
    compare: aggregator
    panels: [attack]
    where: {ratio: 0.4}
