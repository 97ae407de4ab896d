# fedcore's own study. See docs/personalisation.md. No method's settings have been tuned for it.
title: Personalised methods
track: personalisation
caption: Every personalised method, beside training alone and FedAvg with fine-tuning.

base:
  protocol: pfl
  dataset: fashion-mnist
  model: {name: cnn, hidden: 128}
  partition: {clients: 50, beta: 0.3}
  train: {rounds: 200}

grid:
  method:
    [isolated, fedavg, fedavg-ft, ditto, pfedme, fedbn, fedem, hypcluster, fedper, fedrep,
     lg-fedavg, fedbabu, per-fedavg, apfl, fedrod, fedala]

presets:
  demo:
    base:
      dataset: optdigits
      model: mlp
      partition: {clients: 10}
      train: {rounds: 20, sample_rate: 0.5}
    grid:
      seed: [1]
      method:
        [isolated, fedavg, fedavg-ft, fedper, fedrep, lg-fedavg, fedbabu, per-fedavg, apfl, fedrod,
         fedala]
  laptop:
    base:
      dataset: usps
      model: {channels: [8, 16], hidden: 64}
      partition: {clients: 20}
      train: {rounds: 60, sample_rate: 0.5, eval_every: 5}
    grid: {seed: [1]}
  rehearsal:
    base: {dataset: usps}
    grid: {method: [fedper, fedrep, lg-fedavg, fedbabu, per-fedavg, apfl, fedrod, fedala]}

table:
  rows: [method]
  metrics: [weighted-accuracy, bottom-decile-accuracy, unseen-accuracy, flops, upload-bytes]

figures:
  curves:
    kind: curves
    caption: The participants' accuracy by round.
    compare: method
