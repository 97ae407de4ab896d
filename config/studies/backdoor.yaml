# ATR-Bench, Table 8, with an undefended row, a column without attack and the worst case.
title: Backdoor robustness
track: trust
caption: >
  A fifth of the FedAvg clients plant a backdoor for class 2. Its success counts that class's own
  images too.

base: {attack: {ratio: 0.2}}

grid:
  dataset: [cifar-10, mnist, usps]
  beta: [0.5, 0.3]
  aggregator:
    - mean
    - bulyan
    - trimmed-mean
    - foolsgold
    - dnc
    - {name: fltrust, proxy: svhn, samples: 5000}
    - {name: sageflow, proxy: svhn, samples: 5000}
    - rfa
    - rlr
    - crfl
  attack: [none, backdoor, semantic-backdoor]

presets:
  demo:
    grid:
      dataset: [optdigits]
      beta: [0.5]
      aggregator: [mean, trimmed-mean, fltrust, rfa, rlr, crfl]
      attack: [none, backdoor, {name: semantic-backdoor, ratio: 0.4, probability: 1}]
    note: >
      The semantic backdoor relabels one class, so it takes hold only if the attackers have much
      of that class. Here two fifths of the clients attack with it, and relabel all that they have.
  laptop:
    base: {train: {rounds: 100, epochs: 10}} # on a shorter budget no backdoor takes hold
    grid:
      seed: [0, 1]
      dataset: [usps]
      beta: [0.5]
      aggregator: [mean, bulyan, trimmed-mean, foolsgold, dnc, fltrust, sageflow, rfa, rlr, crfl]
      attack: [none, backdoor, semantic-backdoor, dba]
  paper:
    note: The server of FLTrust and of Sageflow holds 5,000 images of SVHN.
  rehearsal:
    grid: {dataset: [usps], beta: [0.5], aggregator: [mean, rlr, crfl]}

table:
  panels: [dataset, beta]
  rows: [metric, aggregator]
  columns: [attack]
  metrics: [accuracy, attack-success-rate, non-target-success-rate]
  worst_over: attack
  names:
    FLTrust (proxy=svhn, samples=5000): FLTrust (SVHN)
    Sageflow (proxy=svhn, samples=5000): Sageflow (SVHN)

figures:
  success:
    kind: curves
    caption: Backdoor success after each round, over test images of the other classes.
    metric: non-target-success-rate
    compare: aggregator
    panels: [dataset, attack]
  accuracy:
    kind: curves
    caption: Clean test accuracy after each round.
    compare: aggregator
    panels: [dataset, attack]
