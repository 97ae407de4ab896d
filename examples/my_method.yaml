title: A new method on a table of my own
caption: The visits are made up.
plugins: [my_method.py]
base:
  protocol: pfl
  dataset: {name: table, path: visits.csv, label: outcome, client: hospital}
  train: {rounds: 40, sample_rate: 1, unseen: 0, eval_every: 2}
tune: {trials: 4}
grid:
  method: [fedavg, ditto, balanced]
  seed: [1, 2, 3]
table:
  rows: [method]
  metrics: [weighted-accuracy, macro-f1]
  baseline: fedavg
