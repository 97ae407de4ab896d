# pFL-Bench, Figure 2(g), whose budgets the paper does not state. FedBN is added, as only a method
# that keeps BatchNorm's statistics at home has an ε at all.
title: Privacy
caption: NbAFL's noise by its original formulas. Budgets this large protect nobody.

base: {protocol: pfl, dataset: femnist}

grid:
  method: [fedavg, ditto, fedbn]
  noise:
    None: {}
    ε = 1,000,000, δ = 0.01: {privacy: {name: nbafl, epsilon: 1.0e+6}}
    ε = 100,000, δ = 0.1: {privacy: {name: nbafl, epsilon: 1.0e+5, delta: 0.1}}
    ε = 100,000, δ = 0.01: {privacy: {name: nbafl, epsilon: 1.0e+5}}
    ε = 10,000, δ = 0.01: {privacy: {name: nbafl, epsilon: 1.0e+4}}

presets:
  demo:
    base: {dataset: optdigits}
    grid:
      method: [fedavg, ditto]
      noise:
        None: {}
        ε = 300, δ = 0.1: {privacy: {name: nbafl, epsilon: 300, delta: 0.1}}
        ε = 100, δ = 0.01: {privacy: {name: nbafl, epsilon: 100}}
  laptop:
    base: {model: {hidden: 128}, train: {rounds: 20, epochs: 1, sample_rate: 0.1, eval_every: 5}}
    grid:
      noise:
        None: {}
        ε = 1,000, δ = 0.1: {privacy: {name: nbafl, epsilon: 1000, delta: 0.1}}
        ε = 100, δ = 0.01: {privacy: {name: nbafl, epsilon: 100}}
  rehearsal:
    grid:
      method: [fedbn]
      noise:
        None: {}
        ε = 1,000,000, δ = 0.01: {privacy: {name: nbafl, epsilon: 1.0e+6}}

table:
  rows: [method, noise]
  metrics: [weighted-accuracy, unseen-accuracy, epsilon]

figures:
  curves:
    kind: curves
    caption: Accuracy by round, at the noise for each budget. The table says where a budget holds.
    compare: noise
    panels: [method]
