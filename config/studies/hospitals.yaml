# fedcore's own study, on the four hospitals of FLamby's heart disease task. See docs/own-data.md.
title: Results by hospital
track: personalisation
caption: >
  Whether each hospital gains over training alone, and how far that is from pooling all rows.
  No setting was tuned.

base:
  protocol: pfl
  dataset: heart-disease

grid:
  method: [isolated, fedavg, fedavg-ft, ditto, global-train]

presets:
  demo: # which downloads nothing
    base:
      dataset: {name: table, path: ../../examples/visits.csv, label: outcome, client: hospital}
      model: linear
      train: {rounds: 20, lr: 0.1, sample_rate: 1, unseen: 0}
    note: These hospitals and their visits are made up. The other presets use the real ones.
  rehearsal:
    grid: {method: [fedavg]}

table:
  rows: [client]
  columns: [method]
  panels: [metric]
  metrics: [auroc, accuracy]
  names: {isolated: Alone, global-train: Pooled}

figures:
  auroc:
    kind: bars
    caption: Each hospital's AUROC on its own test rows.
    metric: auroc
    compare: client
    across: method
