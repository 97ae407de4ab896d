# ATR-Bench, Table 5 and Figure 1, with four methods that it describes but does not run.
title: Label skew
track: adaptation
caption: Each class is dealt to the clients in Dirichlet shares; a smaller β is more uneven.

grid:
  method:
    [fedavg, fedprox, scaffold, fednova, moon, fedrs, feddyn, fedopt, fedproto, fedntd,
     fedproc, fedlc, feddc, fpl]
  dataset: [cifar-10, cifar-100, mnist, fashion-mnist]
  beta: [1.0, 0.5, 0.3, 0.1]

presets:
  demo:
    # With ATR-Bench's settings SCAFFOLD takes far smaller steps, and needs more than ten rounds.
    base: {train: {momentum: 0, lr: 0.3}}
    grid:
      method:
        [fedavg, fedprox, {name: scaffold, server_lr: 1}, fednova, moon, fedrs, feddyn, fedopt,
         fedproto, fedntd]
      dataset: [optdigits]
      beta: [0.5, 0.1]
    note: Ten rounds are too few to rank the methods. SCAFFOLD is the least steady at β = 0.1.
  laptop:
    grid: {dataset: [cifar-10, fashion-mnist], beta: [0.5, 0.1]}
  rehearsal:
    grid: {dataset: [mnist], beta: [0.5]}

table:
  rows: [method]
  columns: [dataset, beta]
  metrics: [accuracy]

figures:
  curves:
    kind: curves
    caption: Test accuracy of the global model after each round.
    compare: method
    panels: [dataset, beta]
  labels:
    kind: labels
    caption: Each client's training samples by class.
    panels: [dataset, beta]
