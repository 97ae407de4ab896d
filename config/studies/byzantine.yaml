# ATR-Bench, Table 7, with an undefended row, a column without attack and the worst case.
title: Byzantine robustness
track: trust
caption: >
  FedProx clients, of which a share Υ attack. Without attack, the rules that are told the number
  of attackers still expect that share.

base:
  method: fedprox

grid:
  dataset: [cifar-10, fashion-mnist, mnist, usps]
  beta: [0.5, 0.3]
  ratio: [0.2, 0.4]
  aggregator:
    - mean
    - median
    - trimmed-mean
    - multi-krum
    - bulyan
    - foolsgold
    - dnc
    - {name: fltrust, proxy: svhn, samples: 5000}
    - {name: sageflow, proxy: svhn, samples: 5000}
    - rfa
  attack: [none, pair-flipping, symmetry-flipping, random-noise, min-sum]

options: # the sign in these attacks' authors' code
  min-sum: {direction: plus-std}
  min-max: {direction: plus-std}

presets:
  demo:
    grid:
      dataset: [optdigits]
      beta: [0.5]
      ratio: [0.4]
      aggregator: [mean, trimmed-mean, multi-krum, bulyan, foolsgold, dnc, fltrust, sageflow, rfa]
      attack: [none, pair-flipping, min-sum, ipm]
  # One dataset, with the rules and attacks that the paper lacks.
  laptop:
    grid:
      dataset: [usps]
      beta: [0.5]
      aggregator:
        [mean, median, trimmed-mean, krum, multi-krum, bulyan, foolsgold, dnc, fltrust, sageflow,
         rfa, {name: centred-clipping, tau: 1}, nnm-trimmed-mean]
      attack: # LIE's own z is 0 for 2 attackers of 10
        [none, pair-flipping, symmetry-flipping, random-noise, {name: lie, z: 1.5}, fang, min-max,
         min-sum, ipm, sign-flipping, nan]
  paper:
    note: The server of FLTrust and of Sageflow holds 5,000 images of SVHN.
  rehearsal:
    grid:
      dataset: [usps]
      beta: [0.5]
      ratio: [0.4]
      aggregator:
        [mean, median, trimmed-mean, multi-krum, bulyan, foolsgold, dnc,
         {name: fltrust, proxy: svhn}, {name: sageflow, proxy: svhn}, rfa]

table:
  panels: [dataset, beta, metric]
  rows: [ratio, aggregator]
  columns: [attack]
  metrics: [accuracy, accuracy-decline]
  worst_over: attack
  names:
    FLTrust (proxy=svhn, samples=5000): FLTrust (SVHN)
    Sageflow (proxy=svhn, samples=5000): Sageflow (SVHN)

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
  attackers:
    kind: heatmap
    caption: How much weight each rule gave the attackers, in percent, averaged over all rounds.
    metric: attacker-share
    compare: aggregator
    across: attack
    panels: [dataset, beta, ratio]
