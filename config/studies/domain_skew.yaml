# ATR-Bench, Table 6 and Figure 2, with qFFL and FPL beside its methods.
title: Domain skew
track: adaptation
caption: One client for each domain.

grid:
  method: [fedavg, fedprox, scaffold, moon, feddyn, fedopt, fedproto, fedntd, fpl, afl, qffl]
  dataset: [digits, office-caltech, pacs]

presets:
  demo:
    # With ATR-Bench's settings SCAFFOLD takes far smaller steps, and needs more than ten rounds.
    base: {train: {momentum: 0, lr: 0.3}}
    grid:
      dataset: [optdigits-domains]
      method:
        [fedavg, fedprox, {name: scaffold, server_lr: 1}, moon, feddyn, fedopt, fedproto, fedntd, fpl,
         afl, qffl]
  laptop: # a ResNet at 224 pixels needs a GPU
    base: {model: simple-cnn, train: {lr: 0.01}}
    grid: {dataset: [office-caltech, pacs]}
  rehearsal:
    base: {model: {size: 32}, partition: {ratio: 0.01}} # at 224 pixels even two steps need a GPU
    grid:
      method: [fedavg, afl, qffl]
      dataset: [digits, {name: office31, size: 224}, {name: pacs, size: 224}]

table:
  panels: [dataset]
  rows: [method]
  metrics: [domain-accuracy, mean-accuracy, performance-deviation, contribution-match]

figures:
  curves:
    kind: curves
    caption: Mean accuracy over the domains after each round.
    metric: mean-accuracy
    compare: method
    panels: [dataset]
  samples:
    kind: samples
    caption: The same classes in each domain.
    panels: [dataset]
