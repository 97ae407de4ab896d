# pFL-Bench, Figure 2(g). The values of ε and δ are among those of its authors' FEMNIST script,
# whose constants c = 1 and c = 3 are about δ = 0.76 and δ = 0.01. FedBN is added.
title: Privacy
track: trust
caption: >
  NbAFL in pFL-Bench's form, in which the server clamps each weight to ±0.1. The clients do not
  clip, so this is no privacy guarantee: ε and δ only set the size of the noise.

base: {protocol: pfl, dataset: femnist}
options: {fedbn: {estimate: true}}

grid:
  method: [fedavg, ditto, fedbn]
  noise:
    None: {}
    ε = 100, δ = 0.76: &least {privacy: {name: nbafl, epsilon: 100, delta: 0.76}}
    ε = 50, δ = 0.76: {privacy: {name: nbafl, epsilon: 50, delta: 0.76}}
    ε = 50, δ = 0.01: {privacy: {name: nbafl, epsilon: 50, delta: 0.01}}
    ε = 10, δ = 0.01: &most {privacy: {name: nbafl, epsilon: 10, delta: 0.01}}

presets:
  demo: # The paper's budgets add so little noise to this small model that only the clamp shows.
    base: {dataset: optdigits, train: {rounds: 20, lr: 0.2, sample_rate: 1, patience: 10}}
    grid:
      method: [fedavg, ditto]
      noise:
        None: {}
        ε = 1, δ = 0.01: {privacy: {name: nbafl, epsilon: 1, delta: 0.01}}
        ε = 0.3, δ = 0.01: {privacy: {name: nbafl, epsilon: 0.3, delta: 0.01}}
  laptop:
    base: {model: {hidden: 128}, train: {rounds: 20, epochs: 1, sample_rate: 0.1, eval_every: 5}}
    grid:
      noise:
        None: {}
        ε = 100, δ = 0.76: *least
        ε = 10, δ = 0.01: *most
  rehearsal:
    grid:
      method: [fedbn]
      noise:
        None: {}
        ε = 100, δ = 0.76: *least

table:
  rows: [method, noise]
  metrics: [weighted-accuracy, unseen-accuracy]

figures:
  curves:
    kind: curves
    caption: Accuracy by round, at the noise for each ε and δ. None of them is a guarantee.
    compare: noise
    panels: [method]
