# fedcore's own study. See docs/privacy.md.
title: Accuracy against bytes
track: cost
caption: FedAvg with compressed uploads. Downloads stay dense. The target accuracy is 80 %.

base: {dataset: fashion-mnist, measure: {target: 80}}

grid:
  compression: [none, qsgd, sign, {name: top-k, share: 0.1}, {name: top-k, share: 0.01}]

presets:
  demo: {base: {dataset: optdigits}}
  laptop:
    base: {dataset: usps}
    grid: {seed: [0]}
  rehearsal: {base: {dataset: usps}}

table:
  rows: [compression]
  metrics: [accuracy, upload-bytes, rounds-to-target, bytes-to-target]

figures:
  bytes:
    kind: scatter
    caption: Final accuracy against all that the clients sent.
    compare: compression
    against: upload-bytes
  curves:
    kind: curves
    caption: Test accuracy after each round.
    compare: compression
