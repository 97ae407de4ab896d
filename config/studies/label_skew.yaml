# ATR-Bench, Table 5.
title: Label skew
caption: Each class is dealt to the clients in Dirichlet shares; a smaller β is more uneven.

grid:
  method: [fedavg, fedprox, scaffold]
  dataset: [cifar-10, mnist, fashion-mnist]
  beta: [1.0, 0.5, 0.3, 0.1]

presets:
  demo:
    grid: {dataset: [optdigits]}
  laptop:
    grid: {beta: [0.5, 0.1]}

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
