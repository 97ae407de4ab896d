# ATR-Bench, Table 10.
title: Unseen domains
track: adaptation
caption: Each domain in turn has no client, and its labels are used only for scoring.

grid:
  method:
    [fedavg, fedprox, scaffold, fedproc, moon, feddyn, fedopt, fedproto, fedntd, copa-dg, fedga,
     copa-da, kd3a]
  dataset: [office-caltech, digits, pacs, office31]

presets:
  demo:
    grid:
      method: [fedavg, copa-dg, fedga, kd3a]
      dataset: [optdigits-domains]
  laptop: # a ResNet at 224 pixels needs a GPU
    base: {model: simple-cnn, train: {lr: 0.01}}
    grid: {dataset: [office-caltech, pacs]}
  rehearsal:
    base: {model: {size: 32}, partition: {ratio: 0.01}} # at 224 pixels even two steps need a GPU
    grid:
      method: [fedavg, copa-dg, fedga, copa-da, kd3a]
      dataset: [{name: office-caltech, size: 224}]

table:
  panels: [dataset]
  rows: [method]
  metrics: [out-client-accuracy, mean-out-client-accuracy]

figures:
  curves:
    kind: curves
    caption: Accuracy on the held-out domain after each round, averaged over the domains.
    metric: mean-out-client-accuracy
    compare: method
    panels: [dataset]
