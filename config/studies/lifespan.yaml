# fedcore's own study. See docs/trust.md.
title: Backdoors after the attackers leave
track: trust
caption: >
  FedAvg clients, of which a fifth plant a backdoor from a fifth of the way through the run until
  half way, and are honest before and after. Accuracy and success are those at the end.

base: {dataset: fashion-mnist, attack: {start: 21, stop: 50}}

grid:
  aggregator: [mean, norm-clipping, weak-dp, flame]
  attack: [backdoor, model-replacement, neurotoxin, a3fl, edge-case]

presets:
  demo:
    base: {dataset: optdigits, attack: {start: 5, stop: 10}, train: {rounds: 20}}
    grid:
      seed: [0]
      aggregator: [mean, flame]
      attack: [backdoor, model-replacement, neurotoxin, {name: a3fl, passes: 2}]
    note: The edge-case backdoor is left out, as this test set has only one such rare image.
  laptop:
    base: {dataset: usps, attack: {start: 9, stop: 20}, train: {rounds: 40, epochs: 5}}
    grid: {seed: [0], aggregator: [mean, norm-clipping, flame]}
    note: On USPS, the plain trigger needs far more than these twelve rounds to take hold.
  rehearsal:
    base: {dataset: usps, attack: {start: 1, stop: 1}}
    grid:
      aggregator: [weak-dp]
      attack: [model-replacement, neurotoxin, {name: a3fl, passes: 1}, edge-case]

table:
  rows: [metric, aggregator]
  columns: [attack]
  metrics: [backdoor-lifespan, non-target-success-rate, accuracy]

figures:
  success:
    kind: curves
    caption: Backdoor success after each round, over test images of the other classes.
    metric: non-target-success-rate
    compare: attack
    panels: [aggregator]
