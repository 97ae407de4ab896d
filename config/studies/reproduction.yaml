# Every published cell beside our result. docs/reproduction.md explains the keys.
title: Published against reproduced
published: ../published
measured: ../../reports/measured
replay: ../../replay
trains_under: paper # any other preset trains nothing, and shows what has been measured

# The first that fits a cell applies. Never change one to change a verdict.
tolerances:
  - where: {dataset: [office-caltech, pacs, office31], metric: "*accuracy"}
    within: 3.3
    basis: one DSLR test image is worth 3.3 points, and the paper ran one seed
  - where: {paper: atr-bench, dataset: cifar-100, metric: accuracy}
    within: 3
    basis: the published FedDyn repeats FedAvg, and lies up to 3.0 from it
  - where: {paper: atr-bench, dataset: cifar-10, metric: &percent [accuracy*, attack-success-rate]}
    within: 2
    basis: that repeat lies up to 0.8 away, and an independent FedAvg 1.0
  - where: {paper: atr-bench, table: 5, dataset: mnist, metric: accuracy}
    within: 0.2
    basis: that repeat lies up to 0.06 away
  - where: {paper: atr-bench, dataset: [mnist, fashion-mnist, usps], metric: *percent}
    within: 1
    basis: an independent FedAvg lies 0.5 from the published FedProx on USPS
  - where: {metric: performance-deviation}
    within: 1
    basis: what 3.3 points do to variance/100 at a deviation of 15
  - where: {metric: [weighted-accuracy, uniform-accuracy, accuracy-std]}
    within: 3.5
    basis: >
      an independent FedAvg gave 82.6 and 87.2 on two splits of Pubmed; the datasets that are no
      graphs have no estimate of their own
  - where: {metric: [unseen-accuracy, accuracy-gap, bottom-decile-accuracy]}
    within: 7
    basis: twice that, as these rest on a quarter as many test samples or fewer
  - where: {metric: "*loss*"}
    within: 0.1
    basis: a choice, as there is no estimate; about a tenth of the participants' squared error

# Runs beside the published ones. `cells` gives every combination, under that table's protocol.
further:
  - paper: atr-bench # the tables have no undefended row
    cells: &byzantine
      {table: 7, dataset: usps, method: mean, beta: 0.5, byzantine_ratio: 0.4,
       attack: [pair-flipping, min-sum], metric: [accuracy, accuracy-decline]}
  - paper: atr-bench
    cells:
      {table: 8, dataset: usps, method: mean, beta: 0.5, attack: backdoor,
       metric: [accuracy, attack-success-rate]}
  - paper: atr-bench # does FedNTD's published collapse belong to the method?
    cells: {table: 5, dataset: usps, method: [fedavg, fedntd], beta: 0.5, metric: accuracy}
  - paper: atr-bench
    cells: {<<: *byzantine, method: [fltrust, sageflow]}
    variant: in-task proxy
    spec: {aggregator: {proxy: null, samples: 100}}
    not_comparable: The server holds 100 of the task's own images, where the paper gives it SVHN.
  - paper: atr-bench # what does fedcore's default sign change?
    cells:
      <<: *byzantine
      attack: min-sum
      method: [mean, multi-krum, bulyan, trim-median, foolsgold, dnc, rfa]
    variant: minus-std
    spec: {attack: {direction: std}}
    not_comparable: Min-Sum has the other sign than in its authors' code.

scatter:
  [accuracy, attack-success-rate, out-client-accuracy, weighted-accuracy, unseen-accuracy,
   weighted-loss]
