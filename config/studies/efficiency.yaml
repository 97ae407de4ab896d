# pFL-Bench, Tables 11, 13, 15, 18 and 20. Costs here are totals, which the published ones are not.
title: Efficiency
track: cost
caption: What each method spends until it stops.
runs_of: generalization

table:
  panels: [task]
  rows: [method]
  metrics: [weighted-accuracy, weighted-loss, flops, training-flops, upload-bytes, download-bytes]

figures:
  flops:
    kind: scatter
    caption: Accuracy against the computation of all clients.
    compare: method
    against: flops
    panels: [task]
  bytes:
    kind: scatter
    caption: Accuracy against the traffic in both directions.
    compare: method
    against: communication-bytes
    panels: [task]
