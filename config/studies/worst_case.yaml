# fedcore's own study. See docs/trust.md.
title: Worst case over all attacks
track: trust
caption: >
  FedAvg clients, of which a share Υ attack. The optimal and the tailored attacks try the rule
  before they answer. A rule's worst case is its lowest mean over the seeds.

base: {dataset: fashion-mnist, attack: {ratio: 0.2}}

grid:
  aggregator:
    [mean, median, trimmed-mean, krum, multi-krum, bulyan, dnc, rfa, centred-clipping, foolsgold,
     fltrust, sageflow, nnm-trimmed-mean, bucketing-median, norm-clipping, flame, signguard,
     fldetector]
  attack:
    [none, pair-flipping, random-noise, sign-flipping, ipm, lie, fang, min-max, min-sum, mimic,
     optimal-ipm, optimal-lie, agr-tailored]

options:
  lie: {z: 1.5} # its own z is 0 for 2 attackers of 10

presets:
  demo:
    base: {dataset: optdigits}
    grid:
      seed: [0]
      aggregator: [mean, median, multi-krum, flame]
      attack: [none, ipm, mimic, optimal-lie, agr-tailored]
  laptop:
    base: {dataset: usps}
    grid:
      seed: [0]
      aggregator:
        [mean, median, multi-krum, nnm-trimmed-mean, bucketing-median, norm-clipping, flame,
         signguard, {name: fldetector, start: 3, window: 5}]
      attack: [none, sign-flipping, ipm, lie, min-max, mimic, optimal-ipm, optimal-lie, agr-tailored]
  rehearsal:
    base: {dataset: usps}
    grid:
      aggregator: [krum, centred-clipping, norm-clipping, flame, signguard, fldetector]
      attack: [sign-flipping, ipm, lie, fang, min-max, mimic, optimal-ipm, optimal-lie, agr-tailored]

table:
  panels: [metric]
  rows: [aggregator]
  columns: [attack]
  metrics: [accuracy, true-positive-rate, false-positive-rate]
  worst_over: attack
  name_worst: true

figures:
  heatmap:
    kind: heatmap
    caption: Final accuracy of each rule under each attack.
    compare: aggregator
    across: attack
