description: a short budget, not the published protocol
seeds: [0, 1]
runs_per_job: 80
base:
  dataset: optdigits
  train: {rounds: 10, epochs: 2, batch_size: 64, lr: 0.1}
protocols:
  pfl:
    seeds: [1, 2]
    base:
      dataset: optdigits
      train: {rounds: 40, batch_size: 64, lr: 0.5, eval_every: 2, patience: 2}
  reasoning: {seeds: [0]} # the models learn nothing in fewer rounds than the protocol's
